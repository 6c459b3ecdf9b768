"""Tickets a second, topic to topic, for one process draining a backlog on Apache Kafka."""

import os
import random
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import islice
from statistics import median
from typing import NamedTuple

import orjson
import psutil

from benchmarks.bench import PARTITIONS, Bench, table
from benchmarks.sets import BANKING, CHINESE, TITANIUM, Task
from schemas.settings.mapping import Input
from tests.deployment import STREAMLABEL
from tests.kafka import CLIENTS
from worker.kafka.interface import Message

WARM_UP_SECONDS, SECONDS = 1, 4
CORRECTIONS_A_SECOND = 100
QUICKEST_PEERS = ("scikit-learn words", "fastText", "Vowpal Wabbit")
ALL_PEERS = ("no model", *QUICKEST_PEERS, "scikit-learn word pairs", "river")


class Run(NamedTuple):
    rate: float
    cpu: float  # microseconds a ticket
    memory: float  # MB
    accuracy: float


class Backlog:
    """The test split on a topic, repeated under fresh ids. Ticket n is at a known place."""

    def __init__(self, bench: Bench, task: Task, count, shape):
        self.rows, self.task, self.count = task.split(bench.data)[1], task, count
        with bench.deployment() as deployment:
            self.topic = deployment.topics.documents
            messages = (self._message(number, shape) for number in range(count))
            while batch := list(islice(messages, 5000)):
                deployment.publish(batch)

    def truth(self, number):
        return self.rows[int(number) % len(self.rows)][self.task.label]

    def _message(self, number, shape):
        row = self.rows[number % len(self.rows)]
        ticket = shape({"id": str(number), **{name: row[name] for name in self.task.inputs}})
        return Message(self.topic, b"%d" % number, orjson.dumps(ticket), (), number % PARTITIONS)


def measure(deployment, backlog: Backlog, pid, tick=lambda: None, finish=lambda: None):
    """Time the output topic's growth, from one acknowledged batch to a later one."""
    process, sink, marks, last = psutil.Process(pid), deployment.topics.predictions, [], 0

    def mark():
        done = sum(deployment.cluster.ends(sink).values())
        return time.perf_counter(), done, sum(process.cpu_times()[:2])

    while len(marks) < 3 or (marks[-1][0] - marks[0][0] < WARM_UP_SECONDS + SECONDS):
        if (now := mark())[1] > last:
            marks.append(now)
        if (last := now[1]) > 0.9 * backlog.count or process.status() == psutil.STATUS_ZOMBIE:
            break
        tick()
        time.sleep(0.03)
    memory = process.memory_info().rss / 1e6
    first = next((m for m in marks[:-1] if m[0] - marks[0][0] >= WARM_UP_SECONDS), marks[0])
    seconds, tickets, cpu = (b - a for a, b in zip(first, marks[-1], strict=True))
    seconds += finish() or 0
    return Run(tickets / seconds, 1e6 * cpu / tickets, memory, _accuracy(deployment, backlog))


def _accuracy(deployment, backlog):
    """Over the first answer to each test row."""
    sink, right = deployment.topics.predictions, {}
    ends = deployment.cluster.ends(sink)
    with closing(deployment.cluster.reader(sink, dict.fromkeys(ends, 0), print)) as reader:
        while len(right) < len(backlog.rows) and (records := reader.poll(10_000, 0.5)):
            for prediction in (orjson.loads(record.value) for record in records):
                answer = prediction.get("fields", {}).get(backlog.task.label, prediction)
                number = int(prediction["id"]) % len(backlog.rows)
                right.setdefault(number, answer["label"] == backlog.truth(number))
    return sum(right.values()) / len(right)


def ours(bench: Bench, backlog: Backlog, client, role="classify", program=STREAMLABEL, **settings):
    with bench.deployment(backlog.topic, client=client, role=role, **settings) as deployment:
        deployment.program = program
        worker = deployment.start(bench.model(backlog.task)).ready()
        if role == "classify":
            return measure(deployment, backlog, worker.process.pid)
        agent = _Agent(deployment, backlog, worker)
        return measure(deployment, backlog, worker.process.pid, agent.correct, agent.wait)


class _Agent:
    """Labels tickets that have just been predicted, by id alone."""

    def __init__(self, deployment, backlog, worker):
        self._deployment, self._backlog, self._worker = deployment, backlog, worker
        self._began, self._sent, self._random = None, 0, random.Random(0)

    def correct(self):
        deployment, backlog = self._deployment, self._backlog
        done = deployment.cluster.committed(deployment.settings.group, backlog.topic)
        if not (places := [pair for pair in done.items() if pair[1]]):
            return
        self._began = self._began or time.perf_counter()
        due = int((time.perf_counter() - self._began) * CORRECTIONS_A_SECOND) - self._sent
        numbers = [
            self._random.randrange(max(0, offset - 2000), offset) * PARTITIONS + partition
            for partition, offset in self._random.choices(places, k=due)
        ]
        label = backlog.task.label
        deployment.feedback(*({"id": str(n), "labels": {label: backlog.truth(n)}} for n in numbers))
        self._sent += due

    def wait(self):
        """How far behind the learning is. That time counts against us."""
        began = time.perf_counter()
        while self._worker.metric("feedback_total") < self._sent:
            time.sleep(0.02)
        return time.perf_counter() - began


class Peer:
    """A trained peer that can be started again and again."""

    def __init__(self, bench: Bench, task: Task, model, stack: ExitStack, job, **options):
        command = bench.peer_command(model, task, task.split(bench.data)[0], job, **options)
        log = stack.enter_context(bench.path("peer.log").open("w+"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        self._process = stack.enter_context(subprocess.Popen(command, bufsize=0, **pipes))
        stack.callback(self._process.terminate)
        if not self._process.stdout.readline():  # once it is trained
            log.seek(0)
            raise SystemExit(f"{model} failed:\n{log.read()}")

    def run(self, bench: Bench, backlog: Backlog, loop):
        with bench.deployment(backlog.topic) as deployment, self.serving(deployment, loop) as pid:
            return measure(deployment, backlog, pid)

    @contextmanager
    def serving(self, deployment, loop):
        """A fresh process on the deployment's topics. Gives its id."""
        topics = deployment.topics
        order = [loop, deployment.settings.brokers, topics.documents, topics.predictions]
        self._process.stdin.write(orjson.dumps(order) + b"\n")
        pid = int(self._process.stdout.readline())
        try:
            yield pid
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def race(bench: Bench, title, task, count, shape=dict, both_roles=False, full=False, jira=False):
    """Contenders take turns, so that a noisy minute is shared among them."""
    backlog, job = Backlog(bench, task, count, shape), {"task": "serve", "jira": jira}
    settings = {"input": JIRA} if jira else {}
    with ExitStack() as stack:
        peers = {
            m: Peer(bench, task, m, stack, job=job) for m in (ALL_PEERS if full else QUICKEST_PEERS)
        }
        contenders = {}
        for client in CLIENTS:
            us = partial(ours, bench, backlog, client, **settings)
            contenders[client, "**streamlabel**"] = us
            if both_roles:
                contenders[client, "**streamlabel**, both roles"] = partial(us, role="all")
            if full:
                contenders[client, "**streamlabel**, exactly once"] = partial(
                    us, delivery="exactly-once"
                )
            for name, peer in peers.items():
                contenders[client, name] = partial(peer.run, bench, backlog, client)
        if full:
            quix = Peer(
                bench, task, QUICKEST_PEERS[0], stack, job=job, requirements="requirements-quix.txt"
            )
            contenders["librdkafka", "Quix Streams, scikit-learn words"] = partial(
                quix.run, bench, backlog, "Quix Streams"
            )
        # A new broker spends its first minute compiling itself, on the same cores.
        for client in CLIENTS:
            ours(bench, backlog, client, "all" if both_roles else "classify", **settings)
        runs = defaultdict(list)
        for _ in range(bench.runs):
            for name, contender in contenders.items():
                runs[name].append(contender())
    header = (
        "Client",
        "Contender",
        "Tickets/s",
        "Range",
        "× fastest peer",
        "CPU µs",
        "MB",
        "Accuracy",
    )
    table(title, header, _rows(runs))


def _rows(runs):
    medians = {name: Run(*map(median, zip(*own, strict=True))) for name, own in runs.items()}
    for (client, name), run in medians.items():
        rivals = (
            r.rate
            for (c, n), r in medians.items()
            if c == client and n != "no model" and "**" not in n
        )
        rates = [own.rate for own in runs[client, name]]
        yield (
            *(client, name, f"{run.rate:,.0f}", f"{min(rates):,.0f}–{max(rates):,.0f}"),
            *(
                f"{run.rate / max(rivals):.2f}",
                f"{run.cpu:.1f}",
                f"{run.memory:.0f}",
                f"{run.accuracy:.3f}",
            ),
        )


JIRA = Input(preset="jira", own_actors=[], label_fields={"component": "components"})


def as_jira_event(ticket):
    fields = {"summary": ticket["title"], "description": ticket["body"], "components": []}
    return {
        "timestamp": 1772442000000,
        "webhookEvent": "jira:issue_created",
        "user": {"accountId": "customer"},
        "issue": {"id": ticket["id"], "key": f"SUP-{ticket['id']}", "fields": fields},
    }


def _lengthened(rows):
    """Each ticket goes on with other tickets' bodies, up to 20 KB."""
    bodies = "\n".join(row["body"] for row in rows)

    def lengthen(ticket):
        start = int(ticket["id"]) * 997 % (len(bodies) - 20_000)
        return ticket | {"body": (ticket["body"] + "\n" + bodies[start : start + 20_000])[:20_000]}

    return lengthen


def titanium(bench: Bench):
    race(bench, "Titanium tickets", TITANIUM, 800_000, both_roles=True)


def other_peers(bench: Bench):
    race(bench, "Titanium tickets, with the slower peers", TITANIUM, 800_000, full=True)


def other_texts(bench: Bench):
    race(bench, "Short texts, 77 labels (banking77)", BANKING, 1_800_000)
    race(bench, "Chinese (massive-zh)", CHINESE, 1_800_000)
    race(bench, "20 KB tickets", TITANIUM, 70_000, _lengthened(TITANIUM.rows(bench.data)))
    race(bench, "Jira events, through the preset", TITANIUM, 500_000, as_jira_event, jira=True)
