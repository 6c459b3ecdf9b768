"""What encoders add on banking77 and titanium, and what they cost."""

import random
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import mean, median

import orjson
import platformdirs
from sklearn.svm import LinearSVC

from benchmarks.accuracy import evaluate, simulate
from benchmarks.bench import Bench, streamlabel, table
from benchmarks.sets import BANKING, TITANIUM, Task
from benchmarks.throughput import Backlog, Peer, Run, measure
from classifier.model import storage
from schemas.manifest import USUAL_CLEANING
from tests.kafka import CLIENTS
from trainer.data.targets import build_targets
from trainer.encoders import NETWORKS, open_encoder

MINILM, NETWORK = "--encoder=all-MiniLM-L6-v2", "--encoder=cnn"
STRICT = "--precision=0.98"  # it changes which tickets are routed, and no label
PEER, PEER_REQUIREMENTS = "sentence-transformers", "requirements-transformers.txt"
SPEED_HEADER = ("Client", "Contender", "Tickets/s", "× peer", "CPU µs", "MB")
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


def _ours(bench: Bench, backlog: Backlog, client, model):
    with bench.deployment(backlog.topic, client=client, role="classify") as deployment:
        return measure(deployment, backlog, deployment.start(model).ready().process.pid)


def _speed(bench: Bench, task: Task, models, clients, job):
    """Our `models`, by name, and the peer take turns on the task's test split."""
    backlog, job = (
        Backlog(bench, task, job["tickets"], dict),
        job | {"task": "serve", "jira": False},
    )
    runs = defaultdict(list)
    with ExitStack() as stack:
        peer = Peer(bench, task, PEER, stack, job, requirements=PEER_REQUIREMENTS)
        for client in list(clients) * bench.runs:
            runs[client, PEER].append(peer.run(bench, backlog, client))
            for name, model in models.items():
                runs[client, name].append(_ours(bench, backlog, client, model))
    medians = {name: Run(*map(median, zip(*own, strict=True))) for name, own in runs.items()}
    for (client, name), run in medians.items():
        ratio = run.rate / medians[client, PEER].rate
        yield (
            client,
            name,
            f"{run.rate:,.0f}",
            f"{ratio:.2f}",
            f"{run.cpu:,.0f}",
            f"{run.memory:.0f}",
        )


def _peer_options(batch_size):
    cache = platformdirs.user_cache_path("streamlabel") / "peers" / "vectors"
    return {"cache": str(cache), "batch_size": batch_size}


def _peer_accuracy(bench: Bench, task: Task, options):
    train, test = task.split(bench.data)
    job = {"task": "score", "options": options, "test_texts": list(map(task.text, test))}
    job["test_labels"] = [row[task.label] for row in test]
    command = bench.peer_command(PEER, task, train, job, PEER_REQUIREMENTS)
    return orjson.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["result"]


def encoders(bench: Bench):
    header = ("Encoder", "Accuracy", f"{FEW} rows a label", "Routed at 98%", "Realised", "Errors")
    table("Encoders, on banking77", header, _accuracy(bench))
    header = ("Encoder", "Corrections", "Answered by the other", "Same answer")
    table("Two workers, then one alone", header, _agreement(bench))
    models = {f"`{flag}`": bench.model(BANKING, STRICT, flag) for flag in (MINILM, NETWORK)}
    job = {"tickets": 200_000, "options": _peer_options(batch_size=64)}
    table("Encoders, topic to topic", SPEED_HEADER, _speed(bench, BANKING, models, CLIENTS, job))


def networks(bench: Bench):
    header = ("Network", "Accuracy", "Rounds", "CPU s to fit")
    table("Each network's vector alone, on banking77", header, _networks_alone(bench))


def mpnet(bench: Bench):
    scores = evaluate(bench, BANKING, STRICT, "--encoder=all-mpnet-base-v2")
    row = [f"{scores[name]:.4f}" for name in ("accuracy", "auto_share", "auto_precision")]
    table("all-mpnet-base-v2, on banking77", ("Accuracy", "Routed at 98%", "Realised"), [row])


def long_tickets(bench: Bench):
    task, options = _Recent(*TITANIUM), _peer_options(batch_size=8)  # its quickest on long texts
    train, test = task.split(bench.data)
    model = bench.train(task, train, MINILM)
    scores = orjson.loads(streamlabel("evaluate", model, bench.file(test), "--json"))
    tokens = storage.load(model).manifest.encoder.tokens
    rows = [
        ("**streamlabel**", tokens, f"{scores['accuracy']:.3f}"),
        (PEER, 256, f"{_peer_accuracy(bench, task, options):.3f}"),
    ]
    table("all-MiniLM-L6-v2, on titanium", ("Contender", "Tokens read", "Accuracy"), rows)
    job = {"tickets": 30_000, "batch": 256, "options": options}
    speeds = _speed(bench, task, {"**streamlabel**": model}, ["librdkafka"], job)
    table("The same, topic to topic", SPEED_HEADER, speeds)
