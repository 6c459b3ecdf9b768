"""One stream of tickets and edits teaches the same, whichever way it is sent."""

import json
import random
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from schemas.settings.mapping import Input
from tests.deployment import Deployment
from tests.kafka import eventually, unique_settings
from tests.tickets import FILLER, QUEUES, tickets
from tests.worker.rows.debezium import debezium, postgres
from worker.kafka.interface import Message

BOT, AGENTS = "triage-bot", ("ana", "ben", "chi")


class Edit(NamedTuple):
    """`label` is the ticket's label afterwards, whether or not this edit changed it."""

    ticket: dict
    actor: str
    label: str
    changed: bool
    number: int  # among the ticket's edits, from 1
    polled: bool = True


def new_tickets():
    """Some are too vague to route, some arrive with a label, and some are long."""
    rng, stream = random.Random(1), tickets(240, seed=5)
    for number, ticket in enumerate(stream, 1001):
        ticket.update(id=str(number), arrived_with=rng.choice(["", "", *QUEUES]))
        if rng.random() < 0.4:
            ticket.update(title="question", body=" ".join(rng.choices(FILLER.split(), k=6)))
        if rng.random() < 0.1:  # PostgreSQL stores it apart, and leaves it out of updates
            ticket["body"] += " " + rng.randbytes(8000).hex()
    return stream


def edits_of(ticket, answer):
    """What a desk does: our write-back, then agents who set a label or edit something else."""
    rng, edits, label = random.Random(ticket["id"]), [], ticket["arrived_with"]

    def edit(actor, new_label, polled=True):
        nonlocal label
        edits.append(Edit(ticket, actor, new_label, new_label != label, len(edits) + 1, polled))
        label = new_label

    if rng.random() < 0.3:
        edit(rng.choice(AGENTS), label)
    if answer["decision"] == "auto":
        edit(BOT, answer["label"], polled=rng.random() < 0.5)
        edit(rng.choice(AGENTS), label)
    else:
        edit(rng.choice(AGENTS), rng.choice([answer["label"], ticket["queue"]]))
    for _ in range(rng.randrange(4)):
        edit(rng.choice(AGENTS), rng.choice([label, answer["label"], *QUEUES]))
    return edits


class OwnShape:
    input = Input(own_actors=[BOT])

    def __init__(self, deployment):
        self.deployment = deployment

    def open(self, stream):
        self.deployment.send([{key: t[key] for key in ("id", "title", "body")} for t in stream])

    def edit(self, edits):
        self.deployment.feedback(
            *(
                {"id": edit.ticket["id"], "labels": {"queue": edit.label}, "agent": edit.actor}
                for edit in edits
                if edit.changed
            )
        )


class ServiceNow:
    """A poller that gives no key, so a ticket's rows lie on every partition."""

    input = Input(preset="servicenow", own_actors=[BOT], label_fields={"queue": "category"})

    def __init__(self, deployment):
        self.deployment, self.opened = deployment, datetime.now(UTC) - timedelta(minutes=5)

    def open(self, stream):
        self.edit([Edit(ticket, "customer", ticket["arrived_with"], False, 0) for ticket in stream])

    def edit(self, edits):
        topics = self.deployment.topics
        self.deployment.publish(
            [
                Message(topics.documents, None, self.row(edit), (), number % topics.partitions)
                for number, edit in enumerate(edits)
                if edit.polled
            ]
        )

    def row(self, edit):
        row = {
            "sys_id": edit.ticket["id"],
            "short_description": edit.ticket["title"],
            "description": edit.ticket["body"],
            "category": edit.label or "inquiry",
            "sys_mod_count": str(edit.number),
            "sys_updated_by": edit.actor,
            "sys_created_on": f"{self.opened:%F %T}",
            "sys_updated_on": f"{self.opened + timedelta(seconds=edit.number):%F %T}",
        }
        return json.dumps(row).encode()


class Database:
    """A table with PostgreSQL's default replica identity, so an update has no old row."""

    input = Input(preset="debezium", own_actors=[BOT], label_fields={"queue": "category"})
    table = """CREATE TABLE tickets (
        id numeric(10) PRIMARY KEY, subject text, body text, category text, updated_by text,
        created_at timestamp DEFAULT (now() AT TIME ZONE 'UTC'));
        INSERT INTO tickets VALUES (1, 'an old ticket', 'about an invoice', 'billing', 'ana');"""

    def __init__(self, deployment, database):
        self.deployment, self.database, self.events = deployment, database, 1

    def open(self, stream):
        insert = (
            "INSERT INTO tickets VALUES ({id}, '{title}', '{body}', nullif('{arrived_with}', ''));"
        )
        self.run([insert.format(**ticket) for ticket in stream])

    def edit(self, edits):
        update = "UPDATE tickets SET category = nullif('{}', ''), updated_by = '{}' WHERE id = {};"
        self.run([update.format(edit.label, edit.actor, edit.ticket["id"]) for edit in edits])

    def run(self, statements):
        self.database.run("\n".join(statements))
        self.events += len(statements)
        topic = self.deployment.topics.documents
        eventually(lambda: len(self.deployment.records(topic)) == self.events, 120)


@pytest.fixture
def deploy(broker, tmp_path):
    def deployment(system):
        settings = unique_settings(
            broker.address, tmp_path / "cache", input=system.input, audit_rate=0.2
        )
        if system.input.mapped:
            topics = settings.topics.model_copy(update={"feedback": settings.topics.documents})
            settings = settings.model_copy(update={"topics": topics})
        return Deployment(settings, tmp_path)

    return deployment


def assert_every_human_label_is_learned_once(system):
    deployment, stream = system.deployment, new_tickets()
    system.open(stream)
    deployment.drain()
    predictions = [json.loads(r.value) for r in deployment.records(deployment.topics.predictions)]
    answers = {str(p["id"]): p["fields"]["queue"] for p in predictions}
    assert len(predictions) == len(stream)
    edits = [edit for ticket in stream for edit in edits_of(ticket, answers[ticket["id"]])]
    system.edit(sorted(edits, key=lambda edit: edit.number))
    deployment.settle()

    by_people = [edit for edit in edits if edit.changed and edit.actor != BOT]
    examples = sorted(deployment.examples(), key=lambda e: (e.id, e.time, e.origin["offset"]))
    assert [(e.id, e.labels["queue"], e.agent, e.text) for e in examples] == [
        (ticket["id"], [label], actor, {"title": ticket["title"], "body": ticket["body"]})
        for ticket, actor, label, *_ in by_people
    ]
    served = [(example.served["queue"], example.labels["queue"]) for example in examples]
    agreeing = {answer.decision for answer, labels in served if answer.labels == labels}
    assert agreeing == {"review", "auto"}
    audited = {id_ for id_, answer in answers.items() if answer.get("reason") == "audit"}
    assert len(audited & {example.id for example in examples}) > 10
    assert any(example.audit for example in examples)
    assert len(deployment.records(deployment.topics.predictions)) == len(stream)
    assert not deployment.dead_letters()


@pytest.mark.parametrize("system", [OwnShape, ServiceNow])
def test_as_messages(deploy, model, system):
    with deploy(system) as deployment:
        deployment.start(model).ready()
        assert_every_human_label_is_learned_once(system(deployment))


def test_through_postgresql_and_debezium(deploy, model, broker, tmp_path):
    with postgres() as database, deploy(Database) as deployment:
        database.run(Database.table)
        deployment.start(model).ready()
        with debezium(database, broker.address, deployment.topics.documents, tmp_path):
            system = Database(deployment, database)
            assert_every_human_label_is_learned_once(system)

            # The snapshot's row is what the old ticket's edits are compared with.
            old = {"id": "1"}
            system.edit([Edit(old, "ben", "billing", False, 1), Edit(old, "chi", "bug", True, 2)])
            deployment.settle()
            assert [e.agent for e in deployment.examples() if e.id == "1"] == ["chi"]
