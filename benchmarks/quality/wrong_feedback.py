"""What wrong feedback costs on a simulated desk, and whether an honest change is still learned."""

import copy
import random
import re
from collections import Counter
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from benchmarks.bench import Bench, table
from benchmarks.sets import BANKING, TITANIUM
from classifier.model import storage
from trainer.evaluation.desk import Agents, Desk

STREAMS = ((TITANIUM, 0.9), (TITANIUM, 0.95), (BANKING._replace(name="banking77-train"), 0.95))
MOVED = 300  # tickets, in a flood or a bulk edit
MEASURED = 2000  # tickets, from the start of a flood or a bulk edit
AGENTS = 10


class Trouble(NamedTuple):
    """Wrong feedback that names `label`. With `every`, it moves a ticket after that many others."""

    label: str | None = None
    every: int | None = None  # 0 moves them all at once
    dumped: float = 0  # the share of all tickets
    named: bool = True  # whether feedback says which agent gave it


class TroubledDesk(Desk):
    """A desk that keeps its predictions, so that a ticket can be moved later."""

    def __init__(self, model, field):
        super().__init__(model, field, Agents("desk", audit_rate=None))
        self.served = []

    def _predict(self, number, text):
        self.served.append((super()._predict(number, text), text))
        return self.served[-1][0]

    def move(self, number, label, agent, minutes):
        example = self._example(*self.served[number], [label], agent)
        self.append(example.model_copy(update={"time": example.time + timedelta(minutes=minutes)}))

    def dump(self, text, truth, label, agent):
        """Serve a ticket whose agent puts it in that queue, whatever it is about."""
        answer, _ = self.serve(text, [label], agent)
        return answer, answer["label"] == truth


def run(model, field, texts, truths, trouble):
    """For each ticket, whether it was routed and whether its answer was right."""
    desk, rng, start = TroubledDesk(copy.deepcopy(model), field), random.Random(0), len(texts) // 2
    mover, results = "mover" if trouble.named else None, []
    for number, (text, truth) in enumerate(zip(texts, truths, strict=True)):
        agent = f"agent-{number % AGENTS}" if trouble.named else None
        if rng.random() < trouble.dumped:
            answer, right = desk.dump(text, truth, trouble.label, agent)
        else:
            answer, right = desk.serve(text, [truth], agent)
        results.append((answer["decision"] == "auto", right))
        if trouble.every == 0 and number == start:
            for earlier in range(start - MOVED, start):
                desk.move(earlier, trouble.label, mover, minutes=1)
        elif trouble.every and number >= start:
            moves, between = divmod(number - start, trouble.every)
            if moves < MOVED and not between:
                desk.move(number, trouble.label, mover, minutes=3 * moves + 1)
    state = desk.replayer.progress.state[field]
    return np.array(results), len(state.held_tickets)


def _figures(results):
    routed, right = results.T
    return right[routed].mean(), routed.mean()


def troubles(truths):
    """Each goes to the commonest label and to the fifth commonest."""
    commonest = [label for label, _ in Counter(truths).most_common(5)]
    for label in (commonest[0], commonest[-1]):
        yield "Bulk edit", Trouble(label, every=0, named=False)
        yield "Slow flood", Trouble(label, every=3, named=False)
        yield "Slow flood, by one named agent", Trouble(label, every=3)
        yield "Every agent dumps a tenth", Trouble(label, dumped=0.1)


def costs(model, field, texts, truths):
    """A row for each kind of wrong feedback, beside a clean run over the same tickets."""
    clean, held = run(model, field, texts, truths, Trouble())
    precision, routed = _figures(clean)
    yield "None", "", f"{precision:.3f}", "", f"{routed:.1%}", "", held
    for name, trouble in troubles(truths):
        results, held = run(model, field, texts, truths, trouble)
        start = len(texts) // 2
        span = slice(None) if trouble.dumped else slice(start, start + MEASURED)
        (precision, routed), before = _figures(results[span]), _figures(clean[span])
        changes = f"{100 * (precision - before[0]):+.1f}", f"{100 * (routed - before[1]):+.1f}"
        yield name, trouble.label, f"{precision:.3f}", changes[0], f"{routed:.1%}", changes[1], held


def split_by_a_word(texts, truths, label, start):
    """The labels after about a third of one label's tickets go to "new", and the word used."""
    words = [set(re.findall(r"[a-z]{3,}", " ".join(text).lower())) for text in texts]
    rows = [row for row in range(start, len(texts)) if truths[row] == label]
    counts = Counter(word for row in rows for word in words[row])
    word = min(counts, key=lambda word: (abs(counts[word] / len(rows) - 1 / 3), word))
    moved = {row for row in rows if word in words[row]}
    return ["new" if row in moved else truth for row, truth in enumerate(truths)], word


def _rows(bench: Bench):
    for task, precision in STREAMS:
        rows = task.rows(bench.data)
        history, later = rows[: len(rows) // 5], rows[len(rows) // 5 :]
        model = storage.load(bench.train(task, history, f"--precision={precision}"))
        texts = [[row[name] for name in task.inputs] for row in later]
        for row in costs(model, task.label, texts, [row[task.label] for row in later]):
            yield f"{task.name}, {precision}", *row


def wrong_feedback(bench: Bench):
    header = (
        "Set, asked",
        "Wrong feedback",
        "To",
        "Precision",
        "Points",
        "Routed",
        "Points",
        "Held",
    )
    table("Wrong feedback", header, _rows(bench))
