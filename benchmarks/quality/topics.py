"""New topics: five labels are hidden from training, and their tickets are mixed into a stream."""

import random
from collections import Counter
from datetime import UTC, datetime

from benchmarks.bench import Bench, table
from benchmarks.sets import BANKING
from classifier.model.storage import load
from classifier.topics import TopicFinder
from schemas.journal import Declare, Example
from trainer.evaluation.desk import Agents, Desk

SEEDS, HIDDEN, LARGEST, PURE, TICKED = range(11, 15), 5, 10, 0.7, 50
FIELD = BANKING.label


def hidden_topics(model, rows, hidden):
    """For each hidden label that is one of the largest groups, that group's rows of the label."""
    finder = TopicFinder(model, FIELD)
    finder.add([[row["text"]] for row in rows], range(len(rows)))
    found = {}
    for topic in finder.topics(len(rows))[:LARGEST]:
        members = [rows[position] for position in topic.positions]
        ((label, count),) = Counter(row[FIELD] for row in members).most_common(1)
        if label in hidden and count >= PURE * len(members):
            found.setdefault(label, [row for row in members[:TICKED] if row[FIELD] == label])
    return found


def routed_later(model, label, ticked, later):
    """Make the label from the ticked rows. Of its later tickets, the share routed to it."""
    desk = Desk(model, FIELD, Agents("desk"))
    desk.append(Declare(field=FIELD, label=label))
    for number, row in enumerate(ticked):
        origin = {"topic": "", "partition": 0, "offset": number}
        facts = {"text": {"text": row["text"]}, "labels": {FIELD: [label]}, "origin": origin}
        desk.append(Example(id=f"t-{number}", agent="lead", time=datetime.now(UTC), **facts))
    results = [(row[FIELD], desk.serve([row["text"]], [row[FIELD]])) for row in later]
    own = [result for truth, result in results if truth == label]
    return sum(right and answer["decision"] == "auto" for answer, right in own) / len(own)


def topics(bench: Bench):
    train, test = BANKING.split(bench.data)
    history, later = train[:8000], train[8000:]
    labels, results = sorted({row[FIELD] for row in train}), []
    for encoder in ("all-MiniLM-L6-v2", None):
        counts, shares = [], []
        for seed in SEEDS:
            hidden = random.Random(seed).sample(labels, HIDDEN)
            known = [row for row in history if row[FIELD] not in hidden]
            flags = ["--budget", "1", *(["--encoder", encoder] if encoder else [])]
            model = load(bench.train(BANKING, known, *flags))
            found = hidden_topics(model, test, hidden)
            counts.append(len(found))
            if found:
                shares.append(routed_later(model, *next(iter(found.items())), later))
        results.append(
            [encoder or "none", ", ".join(map(str, counts)), ", ".join(f"{s:.0%}" for s in shares)]
        )
    table("New topics", ["Encoder", "Found, of five", "Later tickets routed"], results)
