"""`topics`: groups of tickets that no label fits."""

import json
from pathlib import Path

import click

from streamlabel.cli.options.common import encoding_option, field_option, id_option
from streamlabel.cli.options.locations import FileOrUrl

_SHOWN = 10


@click.command()
@click.argument("model")
@click.argument("file", type=FileOrUrl())
@field_option
@id_option
@encoding_option
@click.option("--json", "as_json", is_flag=True, help="Print every group, with its tickets' ids.")
def topics(
    model: str, file: Path, field: str | None, id: str | None, encoding: str | None, as_json: bool
) -> None:
    """Group the tickets of a file that no label fits."""
    from streamlabel.cli.output.terminal import Terminal
    from streamlabel.operations.names import pick_field
    from streamlabel.operations.offline.topics import file_topics
    from trainer.data.dataset import Columns, read_rows
    from worker.serving.model_store import load_model

    loaded = load_model(model)
    field, notes = pick_field(loaded.heads, field), list[str]()
    rows = read_rows(file, Columns(loaded.manifest.inputs, id=id, encoding=encoding), notes)
    found = file_topics(loaded, field, rows)
    for note in notes:
        click.echo(note, err=True)
    if as_json:
        groups = [topic._asdict() for topic in found]
        click.echo(json.dumps({"field": field, "topics": groups}, indent=2))
        return
    terminal = Terminal()
    for topic in found[:_SHOWN]:
        terminal.heading(f"{topic.size:,} tickets, {topic.trend}: {', '.join(topic.words)}")
        terminal.say(
            *(f"  {id_}  {text}" for id_, text in zip(topic.ids, topic.examples, strict=False))
        )
    if len(found) > _SHOWN:
        terminal.say("", f"Smaller groups: {len(found) - _SHOWN}. --json lists them all.")
    if not found:
        terminal.say("No new topic: the tickets fit the labels, or are unlike each other.")


COMMANDS = [topics]
