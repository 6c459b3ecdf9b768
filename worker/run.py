"""A worker, from start to clean shutdown."""

from schemas.settings import Settings
from worker.cache_folder import claim_cache_folder
from worker.classify.loop import ClassifyLoop
from worker.context import WorkerContext
from worker.join.loop import JoinLoop
from worker.monitoring.metrics import Metrics
from worker.process import Process
from worker.serving.base_models import BaseModels
from worker.serving.checkpoints.share_loop import ShareLoop
from worker.serving.follow_loop import FollowLoop
from worker.serving.journal import Journal
from worker.serving.served_models import ServedModels
from worker.serving.shadow_loop import ShadowLoop


def run(settings: Settings) -> None:
    """Work until SIGTERM or SIGINT, then finish the batch being written and leave the group."""
    metrics, serving = Metrics(), ServedModels(settings)
    process = Process(
        settings,
        metrics,
        starting=lambda: None if serving.caught_up.is_set() else "catching up with the journal",
    )
    with process.running():
        process.serve_metrics(settings.metrics_port)
        home = process.stack.enter_context(claim_cache_folder(settings))
        bases = BaseModels(settings, home)
        cluster, bounds = process.connect()
        journal = Journal(cluster, settings.topics.journal)
        context = WorkerContext(settings, cluster, journal, serving, metrics, bounds, home)

        supervisor = process.supervisor
        follower = FollowLoop(context, bases)
        supervisor.start("follow", follower.run)
        if settings.role != "join":
            supervisor.start("classify", ClassifyLoop(context).run)
            supervisor.start("shadow", ShadowLoop(context).run)
        if settings.role != "classify":
            joiner = JoinLoop(context)
            supervisor.start("elect", joiner.elect)
            supervisor.start("join", joiner.run)
            supervisor.start("share", ShareLoop(context, follower.checkpoint).run)
