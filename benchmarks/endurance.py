"""python -m benchmarks.endurance DATA_FOLDER [PART...]: workers under much input, or bad input."""

import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import orjson
import psutil

from benchmarks.bench import Bench, table
from benchmarks.sets import TITANIUM
from benchmarks.speed.long_journal import FIELD, PATIENCE, erasure, start_up
from tests.faults.malformed import malformed, unaccounted
from tests.kafka import CLIENTS
from worker.kafka.interface import Message


def bad_input(bench: Bench, rows, model):
    def row(client):
        with bench.deployment(client=client) as deployment:
            worker, rng = deployment.start(model).ready(), random.Random(0)
            settings, topics = deployment.settings, deployment.topics
            inputs = (topics.documents, topics.feedback)
            for topic in inputs:
                deployment.publish([*malformed(settings, topic, FIELD, "iOS", 100_000, rng)])
            deployment.drain(PATIENCE)
            deployment.settle(PATIENCE)
            left = unaccounted(deployment, worker)
            counts = [
                count
                for topic in inputs
                for count in (
                    len(deployment.records(topic)),
                    sum(letter.original.topic == topic for letter in deployment.dead_letters()),
                    left[topic],
                )
            ]
            deployment.predict(rows[:1])
            return client, *counts, worker.get("/healthz")[1].strip(), worker.log().count("\n")

    outcomes = ("Dead letters", "Unaccounted for")
    header = ("Client", "Documents", *outcomes, "Feedback", *outcomes, "Health", "Log lines")
    table("Malformed messages", header, map(row, CLIENTS))


def memory(bench: Bench, rows, model):
    """It needs 10 GB of disk. One ticket in 5,000 is corrected."""
    wave, waves = 50_000, 100
    tails = [orjson.dumps({name: row[name] for name in TITANIUM.inputs})[1:] for row in rows]

    def measure(deployment):
        worker, topic = deployment.start(model).ready(), deployment.topics.documents
        process = psutil.Process(worker.process.pid)
        for start in range(0, wave * waves, wave):
            numbers = range(start, start + wave)
            values = (b'{"id":%d,%s' % (n, tails[n % len(rows)]) for n in numbers)
            deployment.publish([Message(topic, None, value) for value in values])
            corrected = [(n, rows[n % len(rows)][FIELD]) for n in numbers[::5000]]
            deployment.feedback(*({"id": n, "labels": {FIELD: label}} for n, label in corrected))
            deployment.drain(PATIENCE)
            if numbers.stop % (10 * wave) == 0:
                deployment.settle(PATIENCE)
                answered = int(worker.metric("predictions_total"))
                yield f"{answered:,}", f"{process.memory_info().rss / 1e6:.0f}"

    with bench.deployment(client="librdkafka") as deployment:
        table("Memory of one worker in both roles", ("Tickets", "MB"), measure(deployment))


def learning(bench: Bench, rows, model):
    """Fifty tickets at a time. Each wrong answer is corrected by id before the next fifty."""
    later, right = rows[len(rows) // 5 :], 0
    with bench.deployment() as deployment:
        for worker in [deployment.start(model), deployment.start(model)]:
            worker.ready()
        for start in range(0, len(later), 50):
            batch = later[start : start + 50]
            tickets = [{name: row[name] for name in ("id", *TITANIUM.inputs)} for row in batch]
            answers = (p["fields"][FIELD]["label"] for p in deployment.predict(tickets))
            wrong = [row for row, label in zip(batch, answers, strict=True) if label != row[FIELD]]
            right += len(batch) - len(wrong)
            deployment.feedback(*({"id": r["id"], "labels": {FIELD: r[FIELD]}} for r in wrong))
            deployment.settle()
        answered = {record.key for record in deployment.records(deployment.topics.predictions)}
        versions = ", ".join(worker.version for worker in deployment.running())
        row = len(later), len(answered), f"{right / len(later):.4f}", versions
    table("Learning on two workers", ("Tickets", "Answered", "Accuracy", "Versions"), [row])


PARTS = {part.__name__: part for part in (bad_input, memory, start_up, erasure, learning)}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--examples", type=int, help="The journal's length, for start_up and erasure.")
def main(data, parts, examples):
    """Run these parts, or all. The model is trained on the first 20% of the titanium tickets."""
    with ExitStack() as stack:
        bench = Bench(data, Path(stack.enter_context(tempfile.TemporaryDirectory())), 1, stack)
        rows = TITANIUM.rows(data)
        model = bench.train(TITANIUM, rows[: len(rows) // 5])
        for part in parts or PARTS:
            is_sized = examples and PARTS[part] in (start_up, erasure)
            PARTS[part](bench, rows, model, **({"examples": examples} if is_sized else {}))


main()
