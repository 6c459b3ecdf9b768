"""Starting from label names on banking77: accuracy, picked rows, and a desk's first tickets."""

import resource
import time

import numpy as np
import orjson

from benchmarks.bench import Bench, streamlabel, table
from benchmarks.sets import BANKING
from classifier.model import storage
from trainer.evaluation.desk import Agents, Desk

PICKED = (154, 385)
STREAM = 1000, 2000, 5000  # the ends of the periods


def _timed(*arguments):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, used = time.perf_counter(), cpu()
    output = streamlabel(*arguments)
    return output, f"{time.perf_counter() - start:.0f} s, {cpu() - used:.0f} s of CPU"


def _train(bench: Bench, names, *files):
    model, flags = bench.path("model"), (f"--label-list={names}", "--encoder=all-MiniLM-L6-v2")
    return model, _timed("train", *files, *BANKING.flags(), *flags, "--out", model)[1]


def _accuracy(bench: Bench, names, train, test):
    pile = bench.file({"id": row["id"], "text": row["text"]} for row in train)
    by_id, test_file = {row["id"]: row for row in train}, bench.file(test)

    def accuracy(model):
        scores = orjson.loads(streamlabel("evaluate", model, test_file, "--json"))
        return f"{scores['accuracy']:.3f}"

    model, seconds = _train(bench, names)
    yield "Names", accuracy(model), "", seconds
    first, seconds = _train(bench, names, pile)
    yield "Names and the unlabelled text", accuracy(first), "", seconds
    for count in PICKED:
        lines, picking = _timed("pick", first, pile, "--count", count)
        labelled = bench.file(by_id[orjson.loads(line)["id"]] for line in lines.splitlines())
        model, seconds = _train(bench, names, pile, labelled)
        yield f"The same, and {count} picked rows", accuracy(model), picking, seconds


def _stream(model, rows):
    desk = Desk(storage.load(model), BANKING.label, Agents("desk", audit_rate=None))
    results = [desk.serve([row["text"]], [row[BANKING.label]]) for row in rows[: STREAM[-1]]]
    auto = np.array([result.answer["decision"] == "auto" for result in results])
    right = np.array([result.right for result in results])
    for start, end in zip((0, *STREAM), STREAM, strict=False):
        routed = right[start:end][auto[start:end]]
        yield f"{start:,} to {end:,}", f"{len(routed) / (end - start):.1%}", f"{routed.mean():.3f}"


def day_one(bench: Bench):
    train, test = BANKING.split(bench.data)
    names = bench.path("names.txt")
    names.write_text("\n".join(sorted({row[BANKING.label] for row in train})))
    header = ["Given", "Accuracy", "pick", "train"]
    table("Day one", header, _accuracy(bench, names, train, test))
    header = ["Tickets", "Routed", "Precision"]
    table("A desk from names alone, at 0.9", header, _stream(_train(bench, names)[0], train))
