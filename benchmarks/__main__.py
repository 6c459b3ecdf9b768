"""python -m benchmarks DATA_FOLDER [PART...]: streamlabel and its peers, as Markdown tables."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.accuracy import accuracy, feedback
from benchmarks.bench import Bench
from benchmarks.commands import commands
from benchmarks.console import console
from benchmarks.day_one import day_one
from benchmarks.desk import desk, unfamiliar
from benchmarks.desk_workers import desk_workers
from benchmarks.encoders import encoders, long_tickets, mpnet, networks
from benchmarks.joiner import joiner
from benchmarks.latency import correction_latency, latency
from benchmarks.mail import mail
from benchmarks.nested import nested
from benchmarks.pile import pile
from benchmarks.queries import queries
from benchmarks.retraining import retraining
from benchmarks.scaling import scaling
from benchmarks.throughput import other_peers, other_texts, titanium
from benchmarks.topics import topics
from benchmarks.web import web
from benchmarks.wrong_feedback import wrong_feedback

PARTS = {
    part.__name__: part
    for part in (
        titanium,
        other_peers,
        other_texts,
        queries,
        joiner,
        latency,
        correction_latency,
        web,
        console,
        pile,
        commands,
        scaling,
        desk,
        desk_workers,
        unfamiliar,
        topics,
        accuracy,
        feedback,
        wrong_feedback,
        retraining,
        encoders,
        networks,
        mpnet,
        long_tickets,
        day_one,
        nested,
        mail,
    )
}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--runs", default=3, show_default=True, help="Timings are the median of this many.")
def main(data, parts, runs):
    """Run these parts, or all, on an otherwise idle machine."""
    with ExitStack() as stack:
        bench = Bench(data, Path(stack.enter_context(tempfile.TemporaryDirectory())), runs, stack)
        for part in parts or PARTS:
            PARTS[part](bench)


main()
