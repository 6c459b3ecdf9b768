"""A shadow model on running workers."""

import json
import shutil

from classifier.model import storage
from tests.kafka import eventually
from tests.streamlabel.operating.commands import commands, feedback
from tests.tickets import QUEUES, dataset, tickets, trained
from trainer.fitting.training import TrainingOptions, train

WITH_LEGAL = [*QUEUES, "legal"]


def knowing_legal(inputs=("title", "body")):
    data = dataset(tickets(400, seed=5, queues=WITH_LEGAL))
    if inputs[0] == "body":
        data.text = [text[::-1] for text in data.text]
    return train(data, TrainingOptions(inputs, budget=2)).model


def test_a_shadow_learns_and_answers_but_routes_nothing(deployment, model, tmp_path):
    run, worker = commands(deployment), deployment.start(model, client="librdkafka", audit_rate=0)
    worker.ready()
    candidate, stream = (
        deployment.save(knowing_legal(("body", "title"))),
        tickets(100, 1, WITH_LEGAL),
    )
    before = [p["fields"] for p in deployment.predict(tickets(20, 2, WITH_LEGAL))]
    assert "either a model or --stop" in run("model", "shadow", status=2)
    assert "No shadow" in run("model", "shadow", "--stop")
    assert "its own shadow" in run("model", "shadow", model, status=1)
    unfit = deployment.save(trained(fields=("urgency",)))
    assert "nothing to compare" in run("model", "shadow", unfit, status=1)

    assert "Started the shadow" in run("model", "shadow", candidate)
    assert "shadow already" in run("model", "shadow", candidate)
    eventually(lambda: worker.metric("shadow_running"))
    again = [ticket | {"id": f"again-{ticket['id']}"} for ticket in tickets(20, 2, WITH_LEGAL)]
    assert [p["fields"] for p in deployment.predict(again)] == before

    deployment.predict(stream)
    deployment.feedback(*(feedback(ticket) for ticket in stream if ticket["queue"] == "legal"))
    eventually(lambda: worker.metric("shadow_corrections_total", gave="right") == 20)
    eventually(lambda: worker.metric("shadow_answers_total", agrees="no") == 24)
    assert worker.metric("shadow_answers_total", agrees="yes") == 96

    assert "Stopped the shadow" in run("model", "shadow", "--stop")
    eventually(lambda: not worker.metric("shadow_running"))

    # Promoting the shadow ends it, and serves the very weights that it had relearned.
    run("model", "shadow", candidate)
    eventually(lambda: worker.metric("shadow_running"))
    (taught,) = worker.samples("shadow_info")
    run("erase", next(ticket["id"] for ticket in stream if ticket["queue"] == "legal"))
    eventually(lambda: worker.samples("shadow_info") != [taught])
    metrics = worker.get("/metrics")[1]
    run("model", "promote", candidate)
    eventually(lambda: not worker.metric("shadow_running"))
    eventually(lambda: worker.version.startswith(storage.load(candidate).identity[:12]))
    assert f'streamlabel_shadow_info{{version="{worker.version}"}}' in metrics


def test_status_compares_a_shadow_with_error_bars(deployment, tmp_path):
    run, stream = commands(deployment), tickets(400, 1, WITH_LEGAL)
    frozen = train(
        dataset(tickets(400)), TrainingOptions(["title", "body"], kind="batch", budget=1)
    )
    deployment.start(deployment.save(frozen.model), client="librdkafka", audit_rate=0).ready()
    assert json.loads(run("model", "status", "--json"))["shadow"] is None
    candidate = deployment.save(knowing_legal())
    run("model", "shadow", candidate)
    assert "too few tickets since it began" in run("model", "status")

    # Only mistakes are reported. On those alone, the served model would score 0.
    deployment.predict(stream)
    deployment.feedback(*(feedback(ticket) for ticket in stream if ticket["queue"] == "legal"))
    deployment.settle()
    figures = json.loads(run("model", "status", "--json"))["shadow"]["fields"]["queue"]
    assert figures["sample"] == "recent tickets" and 150 < figures["tickets"] < 250
    gain, margin = figures["gain"]["accuracy"], figures["margin"]["accuracy"]
    assert figures["candidate"]["accuracy"] == 1
    assert 0 < gain - margin < 0.2 < gain + margin < 0.35
    assert f"{100 * gain:+.1f} ± {100 * margin:.1f}" in run("model", "status")

    shutil.rmtree(candidate)
    assert "cannot be compared from here" in run("model", "status")


def test_a_shadow_that_will_not_load_harms_nothing(deployment, model, tmp_path):
    run, first = commands(deployment), deployment.start(model, client="librdkafka", role="join")
    first.ready()
    candidate = deployment.save(knowing_legal())
    run("model", "shadow", candidate)
    shutil.move(candidate, tmp_path / "away")
    worker = deployment.start(model, client="librdkafka").ready()
    eventually(lambda: worker.metric("shadow_load_failing"))
    assert len(deployment.predict(tickets(4))) == 4
    shutil.move(tmp_path / "away", candidate)
    eventually(lambda: worker.metric("shadow_running") and not worker.metric("shadow_load_failing"))
