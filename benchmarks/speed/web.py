"""`streamlabel web`: answers a second beside scikit-learn's, latency, and webhooks a second."""

import socket
import statistics
import subprocess
import sys
from contextlib import contextmanager, suppress

import numpy as np
import orjson
import psutil

from benchmarks.bench import Bench, table
from benchmarks.sets import TITANIUM
from benchmarks.speed.http_load import post, send
from streamlabel.brokers.apache import free_port
from tests.kafka import eventually
from tests.services import BEARER, WEB_TOKEN, WEBHOOK_SECRET, Services, signed
from tests.worker.reading.records import SAMPLES

SECONDS, CONNECTIONS, STEADY_RATE = 5, 64, 200
_HEADER = ("Requests/s", "CPU µs", f"p50 ms at {STEADY_RATE}/s", "p99 ms")


def web(bench: Bench):
    train, test = TITANIUM.split(bench.data)
    tables = {
        "input": {"preset": "jira", "own_actors": [], "label_fields": {"component": "components"}},
        "web": {"token": WEB_TOKEN, "webhook_secret": WEBHOOK_SECRET},
    }
    with (
        bench.deployment() as deployment,
        Services(deployment, **tables) as services,
        _peer(bench.file(train)) as peer,
    ):
        process = services.web("--model", bench.model(TITANIUM)).ready()
        ours = process.url, process.process.pid
        tickets = [{name: row[name] for name in ("id", *TITANIUM.inputs)} for row in test]
        questions = [post("/v1/classify", orjson.dumps(ticket), BEARER) for ticket in tickets]
        events = [post("/v1/events", body, signed("jira", body)) for body in map(_event, test)]
        contenders = {
            "`/v1/classify`": (*ours, questions, 200),
            "scikit-learn words": (*peer, questions, 200),
            "`/v1/events`, signed": (*ours, events, 202),
        }
        runs = [
            {name: _measure(*contender) for name, contender in contenders.items()}
            for _ in range(bench.runs)
        ]
    rows = []
    for name in contenders:
        rate, cpu, *latencies = map(statistics.median, zip(*(r[name] for r in runs), strict=True))
        rows.append((name, f"{rate:,.0f}", f"{cpu:.0f}", *(f"{ms:.1f}" for ms in latencies)))
    table(f"Over HTTP, with {CONNECTIONS} connections", ("", *_HEADER), rows)


def _measure(url, pid, requests, status):
    send(url, requests, status, CONNECTIONS, seconds=1)  # to warm up
    before = _processor_seconds(pid)
    load = send(url, requests, status, CONNECTIONS, SECONDS)
    count, used = len(load.latencies), _processor_seconds(pid) - before
    steady = send(url, requests, status, CONNECTIONS, SECONDS, STEADY_RATE)
    return (
        count / load.seconds,
        1e6 * used / count,
        *1000 * np.percentile(steady.latencies, (50, 99)),
    )


def _processor_seconds(pid):
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def _event(row):
    event = orjson.loads((SAMPLES / "jira_created.json").read_bytes())
    event["issue"]["id"] = str(row["id"])
    event["issue"]["fields"] |= {"summary": row["title"], "description": row["body"]}
    return orjson.dumps(event)


@contextmanager
def _peer(rows):
    """Yields its address and its process id."""
    port = free_port()

    def listening():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.speed.web_peer", rows, str(port)]
    ) as peer:
        try:
            eventually(listening, 300)
            yield f"http://127.0.0.1:{port}", peer.pid
        finally:
            peer.kill()
