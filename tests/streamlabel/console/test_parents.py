"""Parent answers through workers, the console and write-back."""

import pytest
import requests

from schemas.journal import DecisionCounts
from schemas.messages import routed_parent
from tests.kafka import eventually
from tests.paths import PATHS, path_model, path_tickets
from tests.services import BEARER, Services
from tests.streamlabel.console.desk import click, running_desk, shown
from tests.streamlabel.operating.commands import commands, json_lines
from tests.worker.write_back.vendors import GitHub, JiraSelect
from worker.serving.journal import entry_of


def test_a_parent_answer_reaches_every_interface(deployment, new_page):
    rows = path_tickets(120, seed=1)
    with running_desk(deployment, deployment.save(path_model())) as desk:
        answers = [each["fields"]["queue"] for each in deployment.predict(rows)]
        over_http = requests.post(f"{desk.url}/v1/classify", json=rows, headers=BEARER, timeout=60)
        assert [each["fields"]["queue"] for each in over_http.json()] == answers
        routed = [row for row, each in zip(rows, answers, strict=True) if routed_parent(each)]
        eventually(lambda: desk.worker.metric("parent_decisions_total", decision="auto"))
        assert desk.worker.metric("parent_decisions_total", decision="auto") == len(routed) > 30

        first = routed[0]
        parent = routed_parent(answers[rows.index(first)])
        other = "Software" if parent == "Money" else "Money"
        deployment.feedback({"id": first["id"], "labels": {"queue": other}})
        deployment.settle()
        entries = map(entry_of, deployment.records(deployment.topics.journal))
        spans = [span for e in entries if isinstance(e, DecisionCounts) for span in e.spans]
        assert sum(c.tickets for s in spans for c in s.parent_counts if c.routed) == len(routed)
        assert desk.worker.metric("parent_sample_size", label=parent) > 5

        run = commands(deployment)
        assert f"parent     {parent} " in run("explain", first["id"])
        listed = {
            each["label"]: each["origin"] for each in json_lines(run("labels", "list", "--json"))
        }
        assert listed == dict.fromkeys(PATHS, "trained") | {other: "parent"}

        page = desk.open_by_link(new_page())
        page.goto(f"{desk.url}/ticket?id={first['id']}")
        assert f"Its parent {parent} Routed" in " ".join(page.inner_text("main").split())
        eventually(lambda: f"{len(routed)} more, of which 1 came back" in desk.get("/quality").text)

        page.goto(f"{desk.url}/labels")
        form = page.get_by_role("form", name="Set precision")
        form.get_by_label("Label").fill(parent)
        form.get_by_label("Percent").fill("99.9")
        click(form, "Set")
        assert "99.9%" in page.get_by_role("region", name="Parents").inner_text()
        deployment.settle()
        later = deployment.predict(path_tickets(60, seed=2))
        assert {routed_parent(each["fields"]["queue"]) for each in later} == {None, other}


def test_an_audited_parent_is_not_shown_to_the_person_who_checks_it(deployment, new_page):
    with running_desk(deployment, deployment.save(path_model()), audit_rate=1) as desk:
        (prediction,) = deployment.predict(path_tickets(1, vague=1, lost=0))
        assert prediction["fields"]["queue"]["parent"]["reason"] == "audit"
        desk.await_waiting(1)
        page = desk.open_by_link(new_page())
        assert "%" not in page.inner_text(".choices") and "Spot check" in page.inner_text("article")


@pytest.mark.parametrize("system", [GitHub, JiraSelect])
def test_a_choice_replaces_the_parent_that_was_written(deployment, new_page, system):
    model = deployment.save(path_model())
    with system() as vendor:
        vendor.known = ("Money", *PATHS)
        tables = vendor.tables()
        tables["write_back"]["parents"] = ["Money"]
        with running_desk(deployment, model) as desk, Services(deployment, **tables) as writing:
            writing.write_back().ready()
            (id_, ticket), (other_id, other) = vendor.open(), vendor.open()
            (money,), (software,) = (path_tickets(1, 0, p, 1, 0) for p in (PATHS[:2], PATHS[2:]))
            made = deployment.predict([money | {"id": id_}, software | {"id": other_id}])
            assert [routed_parent(each["fields"]["queue"]) for each in made] == [
                "Money",
                "Software",
            ]
            writing.await_write_back()
            assert (ticket.labels, other.labels) == ([vendor.label("Money")], [])

            desk.await_waiting(2)
            page = desk.open_by_link(new_page())
            page.goto(f"{desk.url}/?label={made[0]['fields']['queue']['label']}")
            assert shown(page) == id_ and "Sure of Money" in page.inner_text("article")
            with page.expect_navigation():
                page.click(f"[name=choice][value='{PATHS[2]}']")
            eventually(lambda: ticket.labels == [vendor.label(PATHS[2])])
