"""A desk at work: the share routed at the precision asked, beside a refitted scikit-learn model."""

from itertools import pairwise
from statistics import fmean

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.bench import Bench, table
from benchmarks.quality.accuracy import simulate
from benchmarks.sets import BANKING, EMOTIONS, ENDAVA, TITANIUM, Task
from classifier.model.storage import load
from trainer.evaluation.desk import Agents, Desk

DESKS = (
    (TITANIUM, 0.95),
    (BANKING._replace(name="banking77-train"), 0.95),
    (Task("complaints", ("text",), "product"), 0.9),
    (ENDAVA._replace(label="business_service"), 0.9),
    (Task("studio", ("title", "body"), "component"), 0.8),
)
SEEDS, REFITS, PERIODS_REMEMBERED = 5, 16, 4


def refitted_peer(texts, labels, precision):
    """The share routed and its precision, for a linear SVM that is given every true label so far.

    Its threshold on the margin comes from its own answers in the last few periods. The first of
    those is the end of the history.
    """
    labels, first = np.array(labels), len(texts) // 5
    edges = [first * 4 // 5, *np.linspace(first, len(texts), REFITS + 1).astype(int)]
    periods, routed = [], []
    for start, end in pairwise(edges):
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        model = make_pipeline(words, LinearSVC()).fit(texts[:start], labels[:start])
        scores = model.decision_function(texts[start:end])
        second, best = np.sort(scores, axis=1)[:, -2:].T
        margin, right = best - second, model.classes_[scores.argmax(axis=1)] == labels[start:end]
        if periods:
            routed += right[margin >= _threshold(periods[-PERIODS_REMEMBERED:], precision)].tolist()
        periods.append((margin, right))
    return len(routed) / (len(texts) - first), fmean(routed)


def _threshold(periods, precision):
    margin, right = map(np.concatenate, zip(*periods, strict=True))
    order = np.argsort(-margin)
    good = right[order].cumsum() >= precision * np.arange(1, len(order) + 1)
    return margin[order][good].min(initial=np.inf)


def _cell(share, precision):
    return f"{share:.1%} at {precision:.3f}"


def _desk_row(bench: Bench, task, precision):
    def runs(seeds, rate, *flags):
        flags = (f"--precision={precision}", *flags)
        return [simulate(bench, task, "desk", rate, f"--seed={n}", *flags) for n in range(seeds)]

    def mean(results):
        return _cell(
            *(fmean(r[name] for r in results) for name in ("auto_share", "auto_precision"))
        )

    rows, (every,) = task.rows(bench.data), runs(1, 1)
    worst = min(label["precision"] for label in every["labels"].values() if label["routed"] >= 50)
    peer = refitted_peer(list(map(task.text, rows)), [row[task.label] for row in rows], precision)
    others = mean(runs(SEEDS, 0.5)), mean(runs(SEEDS, 1, "--delay=200"))
    return (
        f"{task.name} `{task.label}`",
        precision,
        mean([every]),
        f"{worst:.3f}",
        _cell(*peer),
        *others,
    )


def desk(bench: Bench):
    header = "Set", "Asked", "streamlabel", "Its worst label", "Refitted scikit-learn"
    rows = (_desk_row(bench, *settings) for settings in DESKS)
    table("A desk at work", (*header, "Half come back", "200 tickets late"), rows)


def _unfamiliar_row(bench: Bench, seed):
    """Train on 57 of banking77's labels. The other 20 join after 1,000 tickets of the stream."""
    history, stream = BANKING.split(bench.data)
    labels = sorted({row[BANKING.label] for row in history})
    unseen = set(np.random.default_rng(seed).choice(labels, 20, replace=False))

    def known(rows):
        return [row for row in rows if row[BANKING.label] not in unseen]

    def routed(rows):
        return model.predict([[row["text"]] for row in rows]).fields[BANKING.label].auto.mean()

    def serve(row):
        return desk.serve([row["text"]], [row[BANKING.label]])

    model = load(bench.train(BANKING, known(history)))
    shares = routed(EMOTIONS.rows(bench.data, "-test")), routed(known(stream))
    desk = Desk(model, BANKING.label, Agents("desk", audit_rate=None))
    for row in known(stream[:1000]):
        serve(row)
    results = map(serve, stream[1000:1500])
    after = [right for answer, right in results if answer["decision"] == "auto"]
    return seed, *(f"{share:.1%}" for share in shares), _cell(len(after) / 500, fmean(after))


def unfamiliar(bench: Bench):
    header = "Draw", "Comments routed", "Known labels routed", "500 tickets after 20 labels join"
    table("Tickets that fit no label", header, (_unfamiliar_row(bench, seed) for seed in range(3)))
