"""Whether a worker with these settings would work. Nothing here writes to Kafka."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from classifier.text.cleaner import Cleaner
from schemas.errors import InvalidMessage, UserError
from schemas.manifest import USUAL_CLEANING, Manifest
from schemas.settings import Settings
from schemas.wording import counted
from streamlabel.operations.checks.feedback_checks import (
    Finding,
    journal_findings,
    message_findings,
)
from streamlabel.operations.checks.service_checks import uses_web, web_findings, write_back_findings
from streamlabel.operations.reading.records import latest
from streamlabel.operations.reading.served import served_location
from streamlabel.operations.reading.snapshot import JournalSnapshot
from worker.kafka.interface import Cluster, Record
from worker.kafka.topics import check_journal, shortfalls, wanted_topics
from worker.reading import explain, model_reader
from worker.reading.events import FeedbackEvent, Read, Readable, Row, Skip, Ticket
from worker.serving.model_store import load_model

# Records of each input topic: those searched for feedback, those counted, and those shown.
_SEARCHED, _SAMPLE, _SHOWN = 2000, 200, 5


def reading(read: Read, message: Readable) -> dict[str, Any]:
    """As `worker.reading.explain`, with one more kind: `dead_letter`."""
    try:
        return explain(read(message)) | {"detail": None}
    except InvalidMessage as error:
        return explain(Skip(error.reason)) | {"kind": "dead_letter", "detail": error.detail}


def model_reading(
    read: Read, message: Readable, manifest: Manifest | None
) -> list[dict[str, Any]] | None:
    """A message's text after cleaning, in parts, each with how much it counts. None if it has none.

    Without a model, it is cleaned as a model with default settings would clean it.
    """
    try:
        event = read(message)
    except InvalidMessage:
        return None
    if isinstance(event, Row):
        event = event.ticket or event.edit
    if not isinstance(event, Ticket | FeedbackEvent) or not event.text:
        return None
    cleaner = Cleaner(manifest.cleaning if manifest else USUAL_CLEANING)
    return [part._asdict() for parts in cleaner.parts([event.text]) for part in parts if part.text]


def findings(cluster: Cluster, settings: Settings) -> Iterator[Finding]:
    topics = settings.topics
    partitions = {topic: len(cluster.starts(topic)) for topic in wanted_topics(settings)}
    for topic, count in partitions.items():
        yield _topic(cluster, settings, topic, count)
        if count and topics.manage:
            with suppress(UserError):  # the settings of an input topic may be hidden from us
                for shortfall in shortfalls(cluster, settings, topic):
                    yield Finding("topic", "note", f"we ask for {shortfall}")
    manifest = snapshot = None
    try:
        snapshot = JournalSnapshot(cluster, settings)
        manifest, finding = _model(snapshot)
        yield finding
    except UserError as error:
        yield Finding("model", "problem", str(error))
    try:
        read = model_reader(settings, manifest, snapshot.control if snapshot else None).read
    except UserError as error:
        yield Finding("input", "problem", str(error))
        manifest, read = None, model_reader(settings, None).read
    searched: list[Record] = []
    for topic in dict.fromkeys((topics.documents, topics.feedback)):
        if partitions[topic]:
            records = latest(cluster, topic, _SEARCHED)
            searched += records
            yield _sample(topic, read, records[-_SAMPLE:])
    if snapshot:
        has_learned = any(snapshot.examples())
        yield from message_findings(settings, manifest, searched, snapshot.control, has_learned)
        yield from journal_findings(settings, (example for _, example in snapshot.examples()))
    yield from web_findings(settings)
    yield from write_back_findings(cluster, settings, manifest)


def _topic(cluster: Cluster, settings: Settings, topic: str, partitions: int) -> Finding:
    topics = settings.topics
    if not partitions:
        # Another system's events come on a topic of its own, so this one's name is likely wrong.
        from_elsewhere = settings.input.mapped and not uses_web(settings)
        if topics.manage and not (from_elsewhere and topic == topics.documents):
            return Finding("topic", "note", f"{topic} does not exist; a worker will create it")
        return Finding("topic", "problem", f"{topic} does not exist")
    if topic == topics.journal and topics.manage:
        try:
            check_journal(cluster, settings)
        except UserError as error:
            return Finding("topic", "problem", str(error))
    return Finding("topic", "ok", f"{topic} has {counted(partitions, 'partition')}")


def _model(snapshot: JournalSnapshot) -> tuple[Manifest | None, Finding]:
    given = snapshot.settings.model
    model = load_model(given) if given else None
    overruled = ""
    if snapshot.control.promotions and not (model and model.identity == snapshot.promotion.model):
        overruled = ". The journal names this one, so --model is not served" if model else ""
        model = load_model(served_location(snapshot))
    if not model:
        raise UserError("the journal names no model yet: give --model")
    inputs, fields = ", ".join(model.manifest.inputs), ", ".join(model.heads)
    text = f"{model.identity[:12]} reads {inputs} and predicts {fields}{overruled}"
    return model.manifest, Finding("model", "note" if overruled else "ok", text)


def _sample(topic: str, read: Read, records: list[Record]) -> Finding:
    if not records:
        return Finding("records", "note", f"{topic} is empty")
    shown = [{"partition": r.partition, "offset": r.offset, **reading(read, r)} for r in records]
    counts = Counter((record["kind"], record["reason"]) for record in shown)
    tally = ", ".join(
        f"{count} {kind}{f' ({reason})' if reason else ''}"
        for (kind, reason), count in counts.most_common()
    )
    text, last = f"the latest {len(shown)} on {topic}: {tally}", tuple(shown[-_SHOWN:])
    unmatched = counts["skip", "unmatched"]
    dead = sum(count for (kind, _), count in counts.items() if kind == "dead_letter")
    if unmatched == len(shown):
        return Finding("records", "problem", f"the mapping matches nothing in {text}", last)
    if 2 * (unmatched + dead) > len(shown):
        return Finding("records", "problem", f"workers cannot use most of {text}", last)
    idle = all(kind == "skip" for kind, _ in counts)
    return Finding("records", "note" if idle or dead or unmatched else "ok", text, last)
