"""Nested labels: two fields that must agree, and the same two as one path with parent answers."""

import copy
from statistics import fmean

import orjson

from benchmarks.bench import Bench, streamlabel, table
from benchmarks.sets import Task
from classifier.model import storage
from schemas.messages import routed_parent
from schemas.names import is_within
from trainer.evaluation.desk import Agents, Desk

# Each task's label is the upper field, and the lower one follows it.
COMPLAINTS = Task("complaints", ("text",), "product"), "sub_product"
GERMAN = Task("massive-de", ("text",), "scenario"), "intent"
SEEDS = 3


def _two_fields(bench: Bench, task: Task, lower):
    train, test = task.split(bench.data)
    model = storage.load(bench.train(task, train, f"--label={lower}"))
    seen = {(row[task.label], row[lower] or None) for row in train}
    for name, nested_in in (("Apart", None), ("Nested", task.label)):
        model.heads[lower].nested_in = nested_in
        fields = model.predict([[row["text"]] for row in test]).fields
        given = {field: [a["label"] for a in each.answers] for field, each in fields.items()}
        pairs = zip(given[task.label], given[lower], strict=True)
        accuracies = [
            fmean(label == row[f] for label, row in zip(given[f], test, strict=True) if row[f])
            for f in (task.label, lower)
        ]
        unseen = fmean(pair not in seen for pair in pairs)
        yield task.name, name, f"{unseen:.1%}", *(f"{share:.3f}" for share in accuracies)


def _cells(runs):
    """The mean share and precision of full labels, of parents, and of both."""
    for share, precision in (
        ("auto_share", "auto_precision"),
        ("parent_share", "parent_precision"),
        ("auto_share_with_parents", "auto_precision_with_parents"),
    ):
        routed = sum(run[share] for run in runs)
        right = sum(run[share] * (run.get(precision) or 0) for run in runs)
        yield f"{routed / len(runs):.1%} at {right / routed:.3f}" if routed else "none"


def _stopping_at_parents(model, rows, seed):
    """A desk that labels a ticket which a parent routed only if that was wrong."""
    agents = Agents("desk", audit_rate=None, seed=seed, stop_at_parent=True)
    desk, found = Desk(copy.deepcopy(model), "path", agents), {"auto": [], "parent": []}
    for row in rows:
        answer, right = desk.serve([row["text"]], [row["path"]])
        if answer["decision"] == "auto":
            found["auto"].append(right)
        elif parent := routed_parent(answer):
            found["parent"].append(is_within(row["path"], parent))
    scores = {}
    for name, suffix, results in (
        ("auto", "", found["auto"]),
        ("parent", "", found["parent"]),
        ("auto", "_with_parents", found["auto"] + found["parent"]),
    ):
        scores[f"{name}_share{suffix}"] = len(results) / len(rows)
        scores[f"{name}_precision{suffix}"] = fmean(results or [0])
    return scores


def _one_path(bench: Bench, task: Task, lower):
    train, test = (
        [row | {"path": "::".join(filter(None, (row[task.label], row[lower])))} for row in rows]
        for rows in task.split(bench.data)
    )
    task = task._replace(label="path")
    scores = streamlabel("evaluate", bench.train(task, train), bench.file(test), "--json")
    yield task.name, "`train`, `evaluate`", *_cells([orjson.loads(scores)])
    rows = (train + test)[:5000]
    flags = bench.file(rows), *task.flags(), "--feedback=desk", "--json"
    runs = [orjson.loads(streamlabel("simulate", *flags, f"--seed={n}")) for n in range(SEEDS)]
    yield task.name, "`simulate`", *_cells(runs)
    history = runs[0]["history"]
    model = storage.load(bench.train(task, rows[:history]))
    runs = [_stopping_at_parents(model, rows[history:], seed) for seed in range(SEEDS)]
    yield task.name, "People stop at the parent", *_cells(runs)


def nested(bench: Bench):
    header = ["Set", "Fields", "Unseen pairs", "Upper field", "Lower field"]
    table("Nested fields", header, _two_fields(bench, *COMPLAINTS))
    rows = (row for task in (COMPLAINTS, GERMAN) for row in _one_path(bench, *task))
    table("Parent answers, at 0.9", ["Set", "Run", "Full labels", "Parents", "Both"], rows)
