"""Classifying one batch of records, without Kafka."""

import time
from contextlib import contextmanager

import orjson

from schemas.journal import Promote
from schemas.settings import Settings
from tests.classifier.journals import fresh, replayed
from tests.tickets import tickets
from worker.classify.batch import classify_tickets
from worker.kafka.interface import Record, Records
from worker.serving.replica import Replica
from worker.serving.served_models import ServedModel


def test_the_wait_for_learning_is_not_taken_for_slow_scoring(monkeypatch):
    settings, clock = Settings(), [0]
    replayer, _ = replayed(fresh(), [Promote(model="0" * 64, location="here", nonce="first")])
    served = ServedModel(settings, Replica(replayer))
    locked = served.locked

    @contextmanager
    def after_a_wait():
        clock[0] += 5
        with locked() as replayer:
            yield replayer

    served.locked = after_a_wait
    record = Record("documents", 0, 0, 0, None, orjson.dumps(tickets(1)[0]), ())
    batch = served.read_batch(Records.of("documents", [record]))
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    classified = classify_tickets(settings, served, batch)
    assert len(classified.timestamps) == 1 and classified.seconds == 0
