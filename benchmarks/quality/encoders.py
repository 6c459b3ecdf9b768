"""What encoders add on banking77 and titanium, and what they cost."""

import random
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import mean, median

import orjson
import platformdirs
import psutil
from sklearn.svm import LinearSVC

from benchmarks.bench import Bench, streamlabel, table
from benchmarks.quality.accuracy import evaluate, simulate
from benchmarks.sets import BANKING, TITANIUM, Task
from benchmarks.speed.throughput import Peer, Run
from classifier.model import storage
from schemas.manifest import USUAL_CLEANING
from tests.kafka import eventually
from trainer.data.targets import build_targets
from trainer.encoders import NETWORKS, open_encoder

MINILM, NETWORK = "--encoder=all-MiniLM-L6-v2", "--encoder=cnn"
STRICT = "--precision=0.98"  # it changes which tickets are routed, and no label
PEER = "sentence-transformers"
WARM_UP = 30  # tickets
FEW, DRAWS = 10, 5


class _Recent(Task):
    """The latest 5,000 training rows and every fourth test row, since the peer encodes slowly."""

    def split(self, data):
        train, test = super().split(data)
        return train[-5000:], test[::4]


def _few_rows(bench: Bench, *flags):
    train, test = BANKING.split(bench.data)
    by_label, file = defaultdict(list), bench.file(test)
    for row in train:
        by_label[row[BANKING.label]].append(row)
    for probability in map(random.Random, range(DRAWS)):
        rows = [row for own in by_label.values() for row in probability.sample(own, FEW)]
        model = bench.train(BANKING, rows, *flags)
        yield orjson.loads(streamlabel("evaluate", model, file, "--json"))["accuracy"]


def _accuracy(bench: Bench):
    stream = BANKING._replace(name="banking77-train")
    for name, flags in (("none", ()), ("all-MiniLM-L6-v2", (MINILM,)), ("cnn", (NETWORK,))):
        scores, few = evaluate(bench, BANKING, STRICT, *flags), list(_few_rows(bench, *flags))
        yield (
            name,
            f"{scores['accuracy']:.4f}",
            f"{mean(few):.3f} ({min(few):.3f}–{max(few):.3f})",
            f"{scores['auto_share']:.1%}",
            f"{scores['auto_precision']:.3f}",
            f"{simulate(bench, stream, 'errors', 1, *flags)['accuracy']:.3f}",
        )


def _networks_alone(bench: Bench):
    """So that the word features beside a network take none of the credit."""
    (texts, labels), (test_texts, test_labels) = (
        ([[row["text"]] for row in rows], [row[BANKING.label] for row in rows])
        for rows in BANKING.split(bench.data)
    )
    targets = build_targets(BANKING.label, [[label] for label in labels], multi=False)
    for name in NETWORKS:
        began = time.process_time()
        encoder, rounds = open_encoder(name, BANKING.inputs, USUAL_CLEANING).fit(texts, [targets])
        seconds = time.process_time() - began
        svm = LinearSVC(dual=True).fit(encoder(texts), labels)
        accuracy = svm.score(encoder(test_texts), test_labels)
        yield f"`{name}`", f"{accuracy:.4f}", rounds, f"{seconds:.0f}"


def _agreement(bench: Bench):
    """Two workers learn the same corrections, and then each answers alone."""
    test = BANKING.split(bench.data)[1]
    tickets = [{"id": str(number), "text": row["text"]} for number, row in enumerate(test)]
    corrected = list(zip(tickets, test[:500], strict=False))
    for flag in (MINILM, NETWORK):
        with bench.deployment(client="librdkafka") as deployment:
            model = bench.model(BANKING, STRICT, flag)
            first, _ = (worker.ready() for worker in [deployment.start(model) for _ in range(2)])
            deployment.predict([ticket for ticket, _ in corrected])
            deployment.feedback(
                *(
                    {"id": t["id"], "labels": {BANKING.label: r[BANKING.label]}}
                    for t, r in corrected
                )
            )
            deployment.settle()
            shared = deployment.predict(tickets)
            share = (first.metric("predictions_total") - len(corrected) / 2) / len(tickets)
            first.stop()
            alone = deployment.predict(tickets)
        same = sum(
            (a["model"], a["fields"]) == (b["model"], b["fields"])
            for a, b in zip(shared, alone, strict=True)
        )
        yield f"`{flag}`", len(corrected), f"{share:.0%}", f"{same:,} of {len(tickets):,}"


def _serve(deployment, pid, task: Task, train, test):
    """From publishing the test rows until the last one's prediction is on the topic.

    Each is sent once, since an encoder may skip a text that it has twice in a batch.
    """

    def tickets(rows, prefix):
        return [
            {"id": f"{prefix}{number}", **{name: row[name] for name in task.inputs}}
            for number, row in enumerate(rows)
        ]

    def done():
        return sum(deployment.cluster.ends(deployment.topics.predictions).values())

    deployment.predict(tickets(train[:WARM_UP], "warm"))
    process, sent = psutil.Process(pid), tickets(test, "")
    began, used = time.perf_counter(), sum(process.cpu_times()[:2])
    deployment.send(sent)
    eventually(lambda: done() >= WARM_UP + len(test), 900)
    seconds, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - used

    truth = {ticket["id"]: row[task.label] for ticket, row in zip(sent, test, strict=True)}
    answers = (orjson.loads(r.value) for r in deployment.records(deployment.topics.predictions))
    right = sum(
        answer.get("fields", {}).get(task.label, answer)["label"] == truth[answer["id"]]
        for answer in answers
        if answer["id"] in truth
    )
    memory = process.memory_info().rss / 1e6
    return Run(len(test) / seconds, 1e6 * cpu / len(test), memory, right / len(test))


def _race(bench: Bench, task: Task, model, batch_size):
    """A worker and the peer take turns, on librdkafka. `batch_size` is the peer's quickest."""
    cache = platformdirs.user_cache_path("streamlabel") / "peers" / "vectors"
    options = {"cache": str(cache), "batch_size": batch_size}
    job, rows = {"task": "serve", "jira": False, "options": options}, task.split(bench.data)
    theirs, ours = [], []
    with ExitStack() as stack:
        peer = Peer(bench, task, PEER, stack, job, requirements="requirements-transformers.txt")
        for _ in range(bench.runs):
            with bench.deployment() as deployment, peer.serving(deployment, "librdkafka") as pid:
                theirs.append(_serve(deployment, pid, task, *rows))
            with bench.deployment(client="librdkafka", role="classify") as deployment:
                pid = deployment.start(model).ready().process.pid
                ours.append(_serve(deployment, pid, task, *rows))
    us, them = (Run(*map(median, zip(*runs, strict=True))) for runs in (ours, theirs))
    tokens = storage.load(model).manifest.encoder.tokens
    header = ("Contender", "Tokens read", "Tickets/s", "× peer", "CPU ms", "MB", "Accuracy")
    lines = (
        (
            *(name, read, f"{run.rate:,.0f}", f"{run.rate / them.rate:.1f}"),
            *(f"{run.cpu / 1000:.1f}", f"{run.memory:.0f}", f"{run.accuracy:.3f}"),
        )
        for name, read, run in (("**streamlabel**", tokens, us), (PEER, 256, them))
    )
    table(f"all-MiniLM-L6-v2 on {task.name}, topic to topic", header, lines)


def encoders(bench: Bench):
    header = ("Encoder", "Accuracy", f"{FEW} rows a label", "Routed at 98%", "Realised", "Errors")
    table("Encoders, on banking77", header, _accuracy(bench))
    header = ("Encoder", "Corrections", "Answered by the other", "Same answer")
    table("Two workers, then one alone", header, _agreement(bench))
    _race(bench, BANKING, bench.model(BANKING, STRICT, MINILM), batch_size=64)


def networks(bench: Bench):
    header = ("Network", "Accuracy", "Rounds", "CPU s to fit")
    table("Each network's vector alone, on banking77", header, _networks_alone(bench))


def mpnet(bench: Bench):
    scores = evaluate(bench, BANKING, STRICT, "--encoder=all-mpnet-base-v2")
    row = [f"{scores[name]:.4f}" for name in ("accuracy", "auto_share", "auto_precision")]
    table("all-mpnet-base-v2, on banking77", ("Accuracy", "Routed at 98%", "Realised"), [row])


def long_tickets(bench: Bench):
    task = _Recent(*TITANIUM)
    _race(bench, task, bench.train(task, task.split(bench.data)[0], MINILM), batch_size=8)
