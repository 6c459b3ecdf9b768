"""Tickets that a person may have dealt with already are never routed, on Apache Kafka."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer

from classifier.model import storage
from schemas.journal import Promote
from schemas.settings.mapping import Input
from tests.kafka import CLIENTS, eventually
from tests.tickets import tickets

HOUR = 3600


def send_aged(deployment, hours_by_id):
    """Send one easy ticket under each id, in a record that is so many hours old."""
    with Producer({"bootstrap.servers": deployment.settings.brokers}) as producer:
        for id_, hours in hours_by_id.items():
            value, sent = json.dumps(tickets(1)[0] | {"id": id_}), time.time() - hours * HOUR
            producer.produce(deployment.topics.documents, value, id_, timestamp=int(sent * 1000))


def reasons(deployment, count):
    """By id, the reason in the latest of the first `count` predictions."""
    topic = deployment.topics.predictions
    eventually(lambda: len(deployment.records(topic)) >= count, 90)
    predictions = [json.loads(record.value) for record in deployment.records(topic)]
    return {p["id"]: p["fields"]["queue"].get("reason") for p in predictions}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_first_start_routes_only_the_last_hours_tickets(deployment, model, client):
    deployment.create_topics()
    send_aged(deployment, {"minutes": 0.5, "hours": 2, "year": 24 * 365})
    deployment.start(model, client=client, audit_rate=0)
    assert reasons(deployment, 3) == {"minutes": None, "hours": "stale", "year": "stale"}


def test_lost_offsets_route_nothing_that_is_old_corrected_or_erased(deployment, model):
    deployment.create_topics()
    long_ago = datetime.now(UTC) - timedelta(days=30)
    identity = storage.load(model).identity
    deployment.journal.append(Promote(model=identity, location=str(model), time=long_ago))
    worker = deployment.start(client="librdkafka", audit_rate=0)
    send_aged(deployment, {"hours": 5, "days": 25, "corrected": 0, "retracted": 0, "erased": 0})
    first = reasons(deployment, 5)
    assert {id_ for id_, reason in first.items() if reason} == {"days"}

    labels = {"labels": {"queue": "billing"}}
    deployment.feedback(
        {"id": "corrected"} | labels,
        {"id": "retracted", "agent": "a-1"} | labels,
        {"id": "erased", "erase": True},
    )
    deployment.settle()
    deployment.run("learning", "retract", "--agent", "a-1")
    assert worker.stop() == 0
    documents = deployment.topics.documents
    deployment.cluster.commit(deployment.settings.group, documents, dict.fromkeys(range(3), 0))
    deployment.start(client="librdkafka", audit_rate=0, stale_after=48 * HOUR)
    stale = {id_ for id_, reason in reasons(deployment, 10).items() if reason == "stale"}
    assert stale == {"corrected", "retracted", "erased"}


def test_a_tickets_own_time_counts_before_its_records(deployment, model, tmp_path):
    mapping = tmp_path / "mapping.toml"
    mapping.write_text(
        'id = "value.id"\nopened = "value.opened"\n'
        'text = { title = "value.title", body = "value.body" }\n'
        '[[rules]]\nwhen = "value.title"\nkind = "ticket"\n'
    )
    deployment.start(model, client="librdkafka", audit_rate=0, input=Input(mapping=mapping)).ready()
    now, (ticket,) = datetime.now(UTC), tickets(1)
    opened = {"new": now.isoformat(), "old": (now - timedelta(days=2)).isoformat(), "unsaid": None}
    deployment.send([ticket | {"id": id_, "opened": time} for id_, time in opened.items()])
    assert reasons(deployment, 3) == {"new": None, "old": "stale", "unsaid": None}
