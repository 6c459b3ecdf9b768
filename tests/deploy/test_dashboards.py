import json
import math
import re
import time

import pytest

from deploy.grafana.generate import dashboards
from tests.deploy.monitoring import program, prometheus, promtool, rules
from tests.kafka import eventually
from tests.services import Services
from tests.tickets import tickets, trained
from tests.worker.write_back.vendors import Jira
from worker.kafka.interface import Message

VARIABLES = {"$job": "streamlabel", "$instance": ".+", "$__rate_interval": "5m", "$__range": "1h"}


def boards():
    return [json.loads(path.read_text()) for path in dashboards()]


def panels():
    return [panel for board in boards() for panel in board["panels"] if panel["type"] != "row"]


def test_the_committed_json_is_current():
    for path, text in dashboards().items():
        assert path.read_text() == text, "run: python -m deploy.grafana.generate"


def test_every_panel_is_described_and_obeys_the_variables():
    for board in boards():
        assert [v["name"] for v in board["templating"]["list"]] == ["datasource", "job", "instance"]
    for panel in panels():
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
        assert all('job="$job", instance=~"$instance"' in t["expr"] for t in panel["targets"])


@pytest.fixture
def services(deployment):
    with Jira() as jira, Services(deployment, **jira.tables()) as services:
        yield services


def test_every_query_returns_data_from_live_workers(deployment, services, model, tmp_path):
    program("prometheus")
    workers = [deployment.start(model, audit_rate=0.5) for _ in range(2)]
    others = [services.web(), services.write_back()]
    ports, seeds = [process.ready().port for process in workers + others], iter(range(1, 1000))
    deployment.run("labels", "rename", "bug", "Software::bug")  # so that there is a parent
    deployment.run("model", "shadow", deployment.save(trained(seed=1)))
    queries = [target["expr"] for panel in panels() for target in panel["targets"]]
    for name, value in VARIABLES.items():
        queries = [query.replace(name, value) for query in queries]

    def has_data(query):
        found = api("query", query=query)["result"]
        return any(math.isfinite(float(series["value"][1])) for series in found)

    with prometheus(ports, tmp_path) as api:
        eventually(lambda: has_data("count(streamlabel_ready) == 2"))
        deployment.publish([Message(deployment.topics.documents, None, b"{}")])
        deadline = time.monotonic() + 60
        while queries := [query for query in queries if not has_data(query)]:
            assert time.monotonic() < deadline, queries
            batch = tickets(40, next(seeds))
            deployment.predict(batch)
            deployment.feedback(*({"id": t["id"], "labels": {"queue": t["queue"]}} for t in batch))
            deployment.settle()
            time.sleep(1)

        eventually(lambda: has_data('ALERTS{alertname="StreamlabelDeadLetters"}'))
        eventually(lambda: has_data("count(count_values('v', streamlabel_model_fingerprint)) == 1"))
        (group,) = api("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        assert "version" not in api("labels")
        # A misspelt name would keep an alert quiet for ever. Outages appear with the first one.
        named = {
            n for rule in rules() for n in re.findall(r"(?<!:)\bstreamlabel_\w+", rule["expr"])
        }
        assert named - set(api("label/__name__/values")) <= {"streamlabel_outages_total"}
    for process in (workers[0], *others):
        promtool("check", "metrics", stdin=process.get("/metrics")[1])
