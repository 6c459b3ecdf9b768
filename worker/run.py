"""A worker, from start to clean shutdown."""

import os
import signal
import sys
import threading
from contextlib import ExitStack, closing

from classifier.threads import tune_interpreter
from schemas.errors import Problem
from schemas.settings import Settings
from worker.bases import Bases
from worker.classify import Classifier
from worker.clients import connect
from worker.clients.interface import Unavailable
from worker.context import Context
from worker.follow import Follower
from worker.home import claim_home
from worker.join.joiner import Joiner
from worker.journal import Journal
from worker.logs import log, start_logging
from worker.metrics import Metrics
from worker.probes import serve_probes
from worker.serving import Serving
from worker.supervisor import Supervisor
from worker.topics import prepare_topics

_CLOSE_SECONDS = 8


def run(settings: Settings) -> None:
    """Work until SIGTERM or SIGINT, then finish the batch being written and leave the group."""
    start_logging()
    tune_interpreter()
    metrics, serving = Metrics(), Serving(settings)
    supervisor = Supervisor(metrics)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: supervisor.stop.set())

    def unready() -> str | None:
        if not serving.caught_up.is_set():
            return "catching up with the journal"
        return supervisor.ailment() if supervisor.connected() else "cannot reach Kafka"

    metrics.ready.set_function(lambda: unready() is None)
    probes = {"/healthz": supervisor.ailment, "/readyz": unready}
    with ExitStack() as stack:
        host, port = settings.metrics_host, settings.metrics_port
        port = stack.enter_context(serve_probes(host, port, metrics.registry, probes))
        log.info("metrics are at http://%s:%d/metrics", host, port, extra={"facts": {"port": port}})
        home = stack.enter_context(claim_home(settings))
        bases = Bases(settings, home)
        cluster = stack.enter_context(closing(connect(settings)))
        try:
            bounds = prepare_topics(cluster, settings)
        except Unavailable as error:
            raise Problem(str(error)) from error
        journal = Journal(cluster, settings.topics.journal)
        context = Context(settings, cluster, journal, serving, metrics, bounds, home)

        supervisor.start("follow", Follower(context, bases).run)
        if settings.role != "join":
            supervisor.start("classify", Classifier(context).run)
        if settings.role != "classify":
            joiner = Joiner(context)
            supervisor.start("elect", joiner.elect)
            supervisor.start("join", joiner.run)
        try:
            supervisor.wait()
        finally:
            _end_soon(sys.exception())
    log.info("stopped")


def _end_soon(failure: BaseException | None) -> None:
    """Closing a connection can hang, and nothing is lost by ending without it."""

    def end() -> None:
        log.warning("%s", failure or "stopped without closing its connections")
        os._exit(1 if failure else 0)

    timer = threading.Timer(_CLOSE_SECONDS, end)
    timer.daemon = True
    timer.start()
