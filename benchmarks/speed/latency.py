"""How long a ticket waits for its label, and a correction for its effect."""

import threading
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import product

import numpy as np
import orjson

from benchmarks.bench import Bench, table
from benchmarks.sets import TITANIUM
from benchmarks.speed.throughput import Backlog, Peer
from tests.kafka import CLIENTS, eventually

RATE, SECONDS = 1000, 6
PEER = "fastText"  # the fastest one
CORRECTIONS, BACKLOG = 100, 50_000


class Stream:
    """Produces tickets at a steady rate, and notes when each one's prediction is read."""

    def __init__(self, bench: Bench, deployment):
        self._deployment, self.rows = deployment, TITANIUM.split(bench.data)[1]
        self._stop = threading.Event()
        self.due = []  # when each ticket should have been sent, so that our own delay counts
        self.read = []  # the time, the ticket's number, its partition and the model's version

    @contextmanager
    def flowing(self):
        threads = [threading.Thread(target=loop) for loop in (self._consume, self._produce)]
        for thread in threads:
            thread.start()
        try:
            eventually(lambda: len(self.read) > 3 * RATE)
            yield self
        finally:
            self._stop.set()
            for thread in threads:
                thread.join()

    def waits(self, since):
        """In milliseconds."""
        return [1000 * (at - self.due[n]) for at, n, _, _ in self.read if self.due[n] >= since]

    def _produce(self):
        began = time.perf_counter()
        while not self._stop.wait(0.001):
            numbers = range(len(self.due), int((time.perf_counter() - began) * RATE))
            self.due += [began + number / RATE for number in numbers]
            rows = (self.rows[number % len(self.rows)] for number in numbers)
            self._deployment.send(
                {"id": f"live-{number}", "title": row["title"], "body": row["body"]}
                for number, row in zip(numbers, rows, strict=True)
            )

    def _consume(self):
        cluster, topic = self._deployment.cluster, self._deployment.topics.predictions
        with closing(cluster.reader(topic, cluster.ends(topic), print)) as reader:
            while not self._stop.is_set():
                records, now = reader.poll(1000, 0.1), time.perf_counter()
                for own in (orjson.loads(record.value) for record in records):
                    number = int(own["id"].removeprefix("live-"))
                    partition = own.get("source", {}).get("partition")  # a peer gives neither
                    self.read.append((now, number, partition, own.get("model")))


def _ours(bench: Bench, client, **settings):
    with bench.deployment(client=client, **settings) as deployment:
        deployment.start(bench.model(TITANIUM)).ready()
        return _ticket_waits(bench, deployment)


def _peer(bench: Bench, peer: Peer, client):
    with bench.deployment() as deployment, peer.serving(deployment, client):
        return _ticket_waits(bench, deployment)


def _ticket_waits(bench: Bench, deployment):
    with Stream(bench, deployment).flowing() as stream:
        since = time.perf_counter()
        time.sleep(SECONDS)
        sent = len(stream.due)
        eventually(lambda: len(stream.read) >= sent)  # or the longest waits would be left out
    return stream.waits(since)


def _corrections(bench: Bench, client):
    """Until a prediction with the new version has been read for every partition."""
    with bench.deployment(client=client) as deployment, bench.deployment() as agent:
        agent.topics = deployment.topics  # a producer of its own
        for worker in [deployment.start(bench.model(TITANIUM)) for _ in range(2)]:
            worker.ready()
        waits = []
        with Stream(bench, deployment).flowing() as stream:
            time.sleep(5)
            for _ in range(CORRECTIONS):
                _, number, _, old = stream.read[-1]
                label = stream.rows[number % len(stream.rows)]["component"]
                seen, began, changed = len(stream.read), time.perf_counter(), {}
                agent.feedback({"id": f"live-{number}", "labels": {"component": label}})
                while len(changed) < deployment.topics.partitions:
                    time.sleep(0.02)
                    changed = {p: at for at, _, p, new in stream.read[:seen:-1] if new != old}
                waits.append(1000 * (max(changed.values()) - began))
                time.sleep(0.05)
        return _percentiles(waits)


def _backlog(bench: Bench, client):
    """Corrections by id for a quarter of 200,000 tickets, in random order, sent all at once."""
    backlog = Backlog(bench, TITANIUM, 4 * BACKLOG, dict)
    with bench.deployment(backlog.topic, client=client) as deployment, bench.deployment() as agent:
        agent.topics = deployment.topics
        worker = deployment.start(bench.model(TITANIUM)).ready()
        eventually(lambda: worker.metric("predictions_total") >= backlog.count, 120)
        numbers = np.random.default_rng(0).permutation(backlog.count)[:BACKLOG].tolist()
        feedback = [{"id": str(n), "labels": {"component": backlog.truth(n)}} for n in numbers]
        with Stream(bench, deployment).flowing() as stream:
            began = time.perf_counter()
            agent.feedback(*feedback)
            while worker.metric("feedback_total") < BACKLOG:
                time.sleep(0.2)
            seconds = time.perf_counter() - began
        return f"{BACKLOG / seconds:,.0f}", *_percentiles(stream.waits(began))


def _percentiles(waits):
    return [f"{wait:.1f}" for wait in np.percentile(waits, [50, 99])]


def latency(bench: Bench):
    """Contenders take turns. Each percentile is the median of the runs'."""
    with ExitStack() as stack:
        peer = Peer(bench, TITANIUM, PEER, stack, job={"task": "serve", "jira": False})
        contenders = {
            "**streamlabel**": partial(_ours, bench),
            PEER: partial(_peer, bench, peer),
            "**streamlabel**, exactly once": partial(_ours, bench, delivery="exactly-once"),
        }
        _ours(bench, CLIENTS[0])  # while a new broker compiles itself
        runs = defaultdict(list)
        for _, client, name in product(range(bench.runs), CLIENTS, contenders):
            runs[client, name].append(np.percentile(contenders[name](client), [50, 99]))
    table(
        f"From produce to prediction read, at {RATE:,} tickets a second, one worker",
        ("Client", "Contender", "p50 ms", "p99 ms"),
        ((*name, *np.median(own, axis=0).round(1)) for name, own in runs.items()),
    )


def correction_latency(bench: Bench):
    table(
        "From a correction to changed answers on both of two workers, under the same load",
        ("Client", "p50 ms", "p99 ms"),
        ((client, *_corrections(bench, client)) for client in CLIENTS),
    )
    table(
        f"A backlog of {BACKLOG:,} corrections by id, under the same load, one worker",
        ("Client", "Corrections/s", "Tickets' p50 ms", "Tickets' p99 ms"),
        ((client, *_backlog(bench, client)) for client in CLIENTS),
    )
