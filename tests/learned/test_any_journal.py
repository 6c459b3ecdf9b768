"""Whatever the commands, and wherever the journal is compacted and copied, all readers agree."""

import random
import uuid
from pathlib import Path

import pytest

from classifier.learning.control_state import ControlState
from classifier.learning.human_labels import HumanLabels
from classifier.learning.replay import JournalReplayer
from classifier.model import storage
from schemas.journal import Erase, Example, encode, ticket_hash
from tests.classifier.journals import labels, state
from tests.kafka import eventually
from tests.learned.copying import copy_topic, delete_topics
from tests.learned.reference import PROBES, Story
from tests.streamlabel.operating.commands import commands, json_lines, queues
from worker.kafka.interface import Record
from worker.serving.checkpoints.checkpoint import Checkpoint
from worker.serving.journal import apply_commands, entry_of
from worker.serving.replica import Replica


def new_story(seed, folder):
    def save(model):
        path = folder / uuid.uuid4().hex
        return storage.save(model, path), str(path)

    return Story(random.Random(seed), save)


def numbered(pairs):
    return [Record("journal", 0, offset, 0, *pair, ()) for offset, pair in enumerate(pairs)]


def compacted(records):
    entries = list(map(entry_of, records))
    erased = {entry.ticket for entry in entries if isinstance(entry, Erase)}
    return numbered(
        (record.key, record.value)
        for record, entry in zip(records, entries, strict=True)
        if not (isinstance(entry, Example) and ticket_hash(entry.id) in erased)
    )


def rebuilt(control, records):
    replayer = JournalReplayer(storage.load(Path(control.promotions[-1].location)), control)
    replica = Replica(replayer, position=len(records), commands_until=len(records))
    replica.apply(records)
    return replica


def cold(records):
    apply_commands(control := ControlState(), records)
    return rebuilt(control, records)


def warm(checkpoint, records):
    keys = {record.offset: record.key for record in records}
    replica = checkpoint.load(keys.get)
    if replica is None:
        return cold(records)
    replica.read_ahead(records[replica.position :])
    replica.apply(records[replica.position :])
    promoted = replica.control.promotions[-1].model != replica.replayer.progress.base
    is_exact = not promoted and replica.first_pending is None
    return replica if is_exact else rebuilt(replica.control, records)


def expected_only(story, given):
    by_queue = dict(zip((probe["queue"] for probe in PROBES), given, strict=True))
    return {queue: by_queue[queue] for queue in story.answers()}


@pytest.mark.parametrize("seed", range(40))
def test_cold_and_warm_replicas_and_the_export_agree_with_the_reference(seed, tmp_path):
    story, checkpoint = new_story(seed, tmp_path), Checkpoint(tmp_path / "cache")
    story.go_on(30)
    whole = numbered(map(encode, story.entries))
    saved_at, copied_at = (story.rng.randint(1, len(whole)) for _ in range(2))
    checkpoint.save(cold(whole[:saved_at]))
    copy = numbered((r.key, r.value) for r in compacted(whole[:copied_at]) + whole[copied_at:])

    replicas = [cold(whole), cold(copy), warm(checkpoint, copy)]
    assert len({replica.replayer.version for replica in replicas}) == 1
    for replica in replicas:
        assert expected_only(story, labels(replica.replayer.model, PROBES)) == story.answers()
    examples = [(r.offset, entry) for r in copy if isinstance(entry := entry_of(r), Example)]
    exported = HumanLabels(replicas[1].control, examples).labels("queue")
    assert exported == {id_: [label] for id_, label in story.exported().items()}


@pytest.mark.parametrize("seed", range(10))
def test_one_version_has_one_model_whenever_each_replica_last_relearned(seed, tmp_path):
    story = new_story(seed, tmp_path)
    story.go_on(30)
    whole, models = numbered(map(encode, story.entries)), {}
    for relearned_at in story.rng.sample(range(1, len(whole) + 1), 8):
        replica = cold(whole[:relearned_at])
        checkpoint = Checkpoint(tmp_path / str(relearned_at))
        checkpoint.save(replica)
        for same in (replica, checkpoint.load(lambda offset: whole[offset].key)):
            same.apply(whole[relearned_at:])
            version, *model = state(same.replayer)
            assert models.setdefault(version, model) == model


@pytest.mark.parametrize(("seed", "client"), [(1, "librdkafka"), (2, "kafka-python")])
def test_real_workers_agree_with_it_after_the_journal_is_copied(seed, client, deployment, tmp_path):
    story, journal = new_story(seed, tmp_path), deployment.topics.journal
    deployment.create_topics()
    story.go_on(25)
    story.label()
    story.erased.add(story.entries[-1].id)
    deployment.journal.append(*story.entries)
    worker = deployment.start(client=client).ready()
    deployment.journal.append(Erase(ticket=ticket_hash(story.entries[-1].id)))
    eventually(lambda: not story.erased & {example.id for example in deployment.examples()})
    assert worker.stop() == 0
    assert any(deployment.settings.cache_dir.rglob("checkpoint/*/manifest.json"))

    copy_topic(deployment, journal, f"{journal}.copy")
    delete_topics(deployment, journal)
    deployment.create_topics()
    copy_topic(deployment, f"{journal}.copy", journal)
    written = len(story.entries)
    story.go_on(25)
    deployment.journal.append(*story.entries[written:])

    deployment.start(client=client).ready()
    deployment.start(client=client, cache_dir=tmp_path / "empty").ready()
    deployment.settle()
    assert expected_only(story, queues(deployment.predict(PROBES))) == story.answers()
    commands(deployment)("export", tmp_path / "labels.jsonl")
    rows = json_lines((tmp_path / "labels.jsonl").read_text())
    assert {row["id"]: row["queue"] for row in rows} == story.exported()
