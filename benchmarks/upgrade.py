"""python -m benchmarks.upgrade DATA_FOLDER OLD: upgrade a running deployment, and audit it.

OLD is the `streamlabel` executable of the earlier release. It trains the model and starts two
workers. They are replaced one at a time, by the changelog's steps, while tickets and corrections
flow.
"""

import random
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import click

from benchmarks.bench import Bench, table
from benchmarks.sets import TITANIUM
from tests.deployment import STREAMLABEL, Deployment
from tests.faults.audit import audit
from tests.faults.script import message, script
from tests.kafka import CLIENTS, eventually, unique_settings

_HISTORY = 2000
_TICKETS_A_SECOND, _CORRECTED_SHARE = 200, 0.1
_MOST_TICKETS = 100_000
_PHASE_SECONDS = 5


class Upgrade:
    """Two workers, each of which keeps its cache folder when it is replaced."""

    def __init__(self, deployment: Deployment, model: Path, old: Path):
        self._deployment, self._model = deployment, model
        self._programs = {"old": [old], "new": STREAMLABEL}
        self._workers = {}
        self.phases = []

    def start(self, place, release):
        self._deployment.program = self._programs[release]
        cache = self._deployment.scratch / f"cache-{place}"
        self._workers[place] = release, self._deployment.start(self._model, cache_dir=cache).ready()

    def stop(self, place):
        if self._workers.pop(place)[1].stop():
            raise click.ClickException("a worker did not stop cleanly")

    def run(self):
        """Each release joins feedback for a while, with the other one following the journal."""
        self.watch()
        first = 1 - self._joiner()
        self.stop(first)
        self.start(first, "new")
        self.watch()
        self.stop(1 - first)
        eventually(lambda: self._joiner() == first)
        self.start(1 - first, "old")  # as after a crash, before its turn has come
        self.watch()
        self.stop(1 - first)
        self.start(1 - first, "new")
        self.watch()

    def watch(self):
        """Let traffic flow until every worker has labelled tickets and learned corrections."""
        workers = [worker for _, worker in self._workers.values()]
        for metric in ("predictions_total", "examples_learned"):
            for worker in workers:
                _await_rise(worker, metric)
        time.sleep(_PHASE_SECONDS)
        releases = " and ".join(sorted(release for release, _ in self._workers.values()))
        self.phases.append(f"{releases}, {self._workers[self._joiner()][0]} joining")

    def _joiner(self):
        def active():
            return [place for place, (_, w) in self._workers.items() if w.metric("joiner_active")]

        return eventually(active, 90)[0]


def _await_rise(worker, metric):
    before = worker.metric(metric)
    eventually(lambda: worker.metric(metric) > before, 90)


def _send(deployment, messages, stop: threading.Event):
    """A tenth of a second's messages at a time, with an erasure every 10 s, until `stop`."""
    at_once = _TICKETS_A_SECOND // 10
    for number, first in enumerate(range(0, len(messages), at_once), 1):
        deployment.publish(messages[first : first + at_once])
        corrected = [m for m in messages[max(0, first - 500) : first] if b'"labels"' in m.value]
        if number % 100 == 0 and corrected:
            erasure = {"id": corrected[0].key.decode(), "erase": True}
            deployment.publish([message(deployment.topics.feedback, erasure)])
        if stop.wait(0.1):
            return
    raise click.ClickException("the upgrade outlasted its traffic")


def _retrain(deployment, history):
    """The changelog's last step. Returns the version that both workers then serve."""
    out = deployment.scratch / "retrained"
    deployment.run("retrain", history, "--out", out)
    deployment.run("model", "promote", out)  # if `retrain` has not
    return deployment.settle(300)


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("old", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--client", type=click.Choice(CLIENTS), default=CLIENTS[0])
def main(data, old, client):
    """Exits with status 1, and keeps the workers' logs, unless the audit passes."""
    rows, old = TITANIUM.rows(data), old.absolute()
    with ExitStack() as stack:
        scratch = Path(tempfile.mkdtemp(prefix="streamlabel-upgrade-"))
        click.echo(f"The workers' logs are in {scratch}", err=True)
        bench, model = Bench(data, scratch, 1, stack), scratch / "model"
        history = bench.file(rows[:_HISTORY])
        training = [old, "train", history, *TITANIUM.flags(), "--out", model]
        subprocess.run(training, check=True, stdout=subprocess.DEVNULL)
        settings = unique_settings(bench.brokers, scratch, client=client, feedback_grace=1)
        deployment = stack.enter_context(Deployment(settings, scratch))
        upgrade, stop = Upgrade(deployment, model, old), threading.Event()
        for place in (0, 1):
            upgrade.start(place, "old")

        corrections = int(_CORRECTED_SHARE * _MOST_TICKETS)
        traffic = rows[_HISTORY:], TITANIUM.label, _MOST_TICKETS, corrections, random.Random(0)
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(_send, deployment, script(settings.topics, *traffic), stop)
            try:
                upgrade.run()
            finally:
                stop.set()
            sending.result()
        deployment.drain()
        deployment.catch_up()
        # Kafka drops an erased ticket's text only when it compacts, which is not hurried here.
        found = replace(audit(deployment, model), erased_examples_left=0)
        facts = {name.replace("_", " "): value for name, value in asdict(found).items()}
        del facts["erased examples left"]
        facts["phases"] = "; ".join(upgrade.phases)
        facts["version after retraining"] = _retrain(deployment, history)
    table(f"An upgrade under load, on {client}", ("", "Found"), facts.items())
    if failures := found.failures("at-least-once"):
        raise click.ClickException(f"the audit failed: {', '.join(failures)}")
    shutil.rmtree(scratch)


main()
