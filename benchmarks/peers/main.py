"""Runs one peer in an environment of its own. The job is a JSON file."""

import os
import random
import sys
import time
from functools import partial
from itertools import islice
from pathlib import Path

import orjson
from loops import BATCH, LOOPS, answer
from models import MODELS


def serve(model, job):
    """Train once, then fork a fresh worker for each line of input and print its process id."""
    print("trained", flush=True)
    for line in sys.stdin:
        if worker := os.fork():
            print(worker, flush=True)
            os.waitpid(worker, 0)
        else:
            os.dup2(2, 1)
            loop, *where = orjson.loads(line)
            LOOPS[loop](partial(answer, model, job["inputs"], jira=job["jira"]), *where)


def score(model, job):
    answers = model.predict(job["test_texts"])
    return sum(a[0] == b for a, b in zip(answers, job["test_labels"], strict=True)) / len(answers)


def stream(model, job):
    """Predict each text, then learn its label if it is reported."""
    right, chance = 0, random.Random(0)
    for text, label in zip(job["test_texts"], job["test_labels"], strict=True):
        correct = model.predict([text])[0][0] == label
        right += correct
        if chance.random() < job["report_rate"] and not (correct and job["errors_only"]):
            model.learn(text, label)
    return right / len(job["test_texts"])


def label_file(model, job):
    with Path(job["file"]).open("rb") as lines, Path(os.devnull).open("wb") as out:
        while tickets := list(map(orjson.loads, islice(lines, BATCH))):
            out.write(b"\n".join(value for _, value in answer(model, job["inputs"], tickets)))


def main():
    job = orjson.loads(Path(sys.argv[1]).read_bytes())
    began = time.perf_counter()
    model = MODELS[job["model"]](job["texts"], job["labels"], **job.get("options", {}))
    trained = time.perf_counter()
    result = globals()[job["task"]](model, job)
    seconds = {"training": trained - began, "task": time.perf_counter() - trained}
    print(orjson.dumps({"result": result, **seconds}).decode())


main()
