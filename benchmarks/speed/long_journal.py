"""A long journal: how soon a worker is ready, and what erasing costs. `endurance` runs these."""

import itertools
import random
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import orjson
import psutil

from benchmarks.bench import Bench, table
from benchmarks.sets import TITANIUM
from benchmarks.speed.latency import RATE, Stream
from schemas.journal import Example
from tests.kafka import eventually

FIELD = TITANIUM.label
PATIENCE = 3600
QUIET_SECONDS, ERASURE_SECONDS = 30, 5


def start_up(bench: Bench, rows, model, examples=1_000_000):
    """Every example is for another ticket, so every one has to be learned."""

    def ready(deployment, cache):
        began, worker = time.perf_counter(), deployment.start(cache_dir=cache)
        _await_ready(worker)
        seconds, process = time.perf_counter() - began, psutil.Process(worker.process.pid)
        figures = seconds, _cpu_seconds(worker), process.memory_info().rss / 1e6
        return worker, [f"{figure:.1f}" for figure in figures]

    def measure(deployment, total):
        _fill(deployment, rows, model, total)
        cache = bench.path("cache")
        first, figures = ready(deployment, cache)
        yield "The first worker, with an empty disk", *figures
        eventually(lambda: time.sleep(0.1) or "shared a checkpoint" in first.log(), PATIENCE)
        joining, figures = ready(deployment, bench.path("cache"))
        yield "A later worker, with an empty disk", *figures
        assert joining.version == first.version
        began = time.perf_counter()
        status = orjson.loads(deployment.run("model", "status", "--json").stdout)
        yield "`model status`", f"{time.perf_counter() - began:.1f}", "", ""
        assert status["version"] == first.version
        assert (first.stop(), joining.stop()) == (0, 0)
        yield "A restart, with its checkpoint", *ready(deployment, cache)[1]

    for total in (examples // 10, examples):
        with bench.deployment() as deployment:
            title = f"Time until ready, {total:,} examples, {deployment.settings.client}"
            table(title, ("", "Seconds", "CPU seconds", "MB"), measure(deployment, total))


def erasure(bench: Bench, rows, model, examples=200_000):
    """Two workers serve tickets and corrections: first with no erasures, then with a flow of them.

    That goes on until each worker has relearned twice, which takes in the longest wait.
    """
    with bench.deployment() as deployment, bench.deployment() as agent:
        agent.topics = deployment.topics  # a producer of its own
        _fill(deployment, rows, model, examples)
        workers = [_await_ready(deployment.start())]
        eventually(lambda: time.sleep(0.1) or "shared a checkpoint" in workers[0].log(), PATIENCE)
        workers.append(_await_ready(deployment.start()))
        erased = iter(random.Random(0).sample(range(examples), examples))

        def measure(stream, is_erasing):
            began, cpu = time.perf_counter(), [_cpu_seconds(worker) for worker in workers]
            waits, erasures, longest = [], 0, 0.0
            while True:
                seconds = time.perf_counter() - began
                has_relearned = all(worker.metric("rebuilds_total") >= 2 for worker in workers)
                if seconds > QUIET_SECONDS and (has_relearned or not is_erasing):
                    break
                if is_erasing and seconds >= erasures * ERASURE_SECONDS:
                    agent.feedback({"id": str(next(erased)), "erase": True})
                    erasures += 1
                waits.append(_correction_wait(stream, agent, workers))
                longest = max(longest, *(w.metric("erasure_age_seconds") for w in workers))
                time.sleep(0.5)
            used = [_cpu_seconds(worker) - was for worker, was in zip(workers, cpu, strict=True)]
            percentiles = (np.percentile(own, [50, 99]) for own in (waits, stream.waits(began)))
            return (
                erasures,
                f"{seconds:.0f}",
                *(f"{wait:.1f}" for wait in itertools.chain(*percentiles)),
                " and ".join(f"{own / seconds:.2f}" for own in used),
                f"{longest:.0f}",
            )

        with Stream(bench, deployment).flowing() as stream:
            time.sleep(10)  # while the workers share out the partitions
            waits = ("Correction p50 ms", "p99 ms", "Ticket p50 ms", "p99 ms")
            table(
                f"Erasing from {examples:,} examples, at {RATE:,} tickets a second",
                ("Erasures", "Seconds", *waits, "Each worker's cores", "Longest to unlearn, s"),
                (measure(stream, is_erasing) for is_erasing in (False, True)),
            )


def _correction_wait(stream: Stream, agent, workers):
    """Milliseconds from sending a correction until every worker has counted it as applied."""
    _, number, _, _ = stream.read[-1]
    label = stream.rows[number % len(stream.rows)][FIELD]
    before, began = [worker.metric("feedback_total") for worker in workers], time.perf_counter()
    agent.feedback({"id": f"live-{number}", "labels": {FIELD: label}})
    for worker, count in zip(workers, before, strict=True):
        while worker.metric("feedback_total") == count:
            time.sleep(0.03)
    return 1000 * (time.perf_counter() - began)


def _fill(deployment, rows, model, count):
    epoch = datetime(2024, 1, 1, tzinfo=UTC)

    def example(number):
        row = rows[number % len(rows)]
        return Example(
            id=str(number),
            text={name: row[name] for name in TITANIUM.inputs},
            labels={FIELD: [row[FIELD]]},
            time=epoch + timedelta(minutes=number),
            origin={"topic": "feedback", "partition": 0, "offset": number},
        )

    deployment.start(model).ready().stop()  # which starts the journal, and compiles the code
    for start in range(0, count, 10_000):
        deployment.journal.append(*map(example, range(start, min(start + 10_000, count))))


def _await_ready(worker):
    eventually(lambda: time.sleep(0.1) or worker.get("/readyz")[0] == 200, PATIENCE)
    return worker


def _cpu_seconds(worker):
    return sum(psutil.Process(worker.process.pid).cpu_times()[:2])
