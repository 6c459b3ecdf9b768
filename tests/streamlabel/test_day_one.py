"""Training from label names, and picking rows, through the commands."""

import json
from collections import Counter

import pytest

from classifier.model import storage
from tests.streamlabel.test_file_commands import predictions, run, written
from tests.tickets import QUEUES, tickets
from tests.vectors import write_vectors
from trainer.evaluation.desk import Agents, Desk

NAMES = "billing: invoice\nlogin: password\nshipping: parcel\nbug: crash\n"
COLUMNS = ("--text", "title", "--text", "body", "--label", "queue")
UNLABELLED = ["id", "title", "body"]


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "names.txt").write_text(NAMES)
    return *COLUMNS, "--label-list", tmp_path / "names.txt", "--encoder", write_vectors(tmp_path)


@pytest.fixture
def pile(tmp_path):
    return written(tmp_path / "pile.csv", tickets(400), UNLABELLED)


@pytest.fixture
def train(tmp_path, flags):
    """Trains into `tmp_path / "model"`, and returns what was printed."""
    return lambda *files: " ".join(
        run("train", *files, *flags, "--out", tmp_path / "model").split()
    )


def answers(folder, rows):
    file = written(folder / "later.csv", rows)
    return [line["fields"]["queue"] for line in predictions(folder / "model", file)]


def accuracy(folder, rows):
    given = answers(folder, rows)
    return sum(a["label"] == row["queue"] for a, row in zip(given, rows, strict=True)) / len(rows)


@pytest.mark.parametrize("with_pile", [False, True])
def test_names_give_suggestions_but_no_routing_and_no_score(tmp_path, train, pile, with_pile):
    said = train(pile) if with_pile else train()
    assert f"0 labelled rows and {400 if with_pile else 0} unlabelled rows" in said
    for text in (said, (tmp_path / "model" / "report.html").read_text()):
        assert "accuracy is unknown" in text and "routes nothing" in text
    assert accuracy(tmp_path, tickets(100, seed=1)) > 0.95
    assert {a["decision"] for a in answers(tmp_path, tickets(100, seed=1))} == {"review"}


def test_the_first_corrections_do_not_drown_the_names(tmp_path, train):
    train()
    model, later = storage.load(tmp_path / "model"), tickets(100, seed=1)
    desk = Desk(model, "queue", Agents("desk"))
    for row in tickets(3, queues=("bug",)):
        desk.serve([row["title"], row["body"]], ["bug"])
    given = model.predict([[row["title"], row["body"]] for row in later]).fields["queue"].answers
    assert sum(a["label"] == row["queue"] for a, row in zip(given, later, strict=True)) > 95


def swapped(rows):
    swap = {"billing": "login", "login": "billing"}
    return [row | {"queue": swap.get(row["queue"], row["queue"])} for row in rows]


def test_a_few_labelled_rows_overrule_the_names(tmp_path, train, pile):
    train(pile, written(tmp_path / "labelled.csv", swapped(tickets(32, seed=2))))
    assert accuracy(tmp_path, swapped(tickets(100, seed=1))) > 0.95


def test_feedback_overrules_the_guesses(tmp_path, train, pile):
    train(pile)
    desk = Desk(storage.load(tmp_path / "model"), "queue", Agents("desk"))
    rows = swapped(tickets(300, seed=1))
    results = [desk.serve([row["title"], row["body"]], [row["queue"]]) for row in rows]
    assert sum(result.right for result in results[200:]) > 95


def test_enough_labelled_rows_give_a_score_and_routing(tmp_path, train):
    rows = tickets(500, queues=(*QUEUES[:3], "legal"))
    rows += [row | {"queue": ""} for row in tickets(100, seed=2)]
    said = train(written(tmp_path / "mixed.csv", rows))
    assert "test tickets" in said and "routes nothing" not in said and "such as 'legal'" in said
    assert "100.0% of those were right" in said and "set on the test rows" in said
    later = tickets(100, seed=1)
    assert accuracy(tmp_path, later) > 0.95  # also for "bug", which has only its name
    assert Counter(a["decision"] for a in answers(tmp_path, later))["auto"] > 50


def test_picked_rows_are_tested_on_their_random_part_alone(tmp_path, train, flags, pile):
    run("train", *flags, "--out", tmp_path / "first")
    lines = run("pick", tmp_path / "first", pile, "--count", 120).splitlines()
    picked, truth = list(map(json.loads, lines)), {row["id"]: row["queue"] for row in tickets(400)}
    assert Counter(row["picked"] for row in picked) == {"random": 12, "typical": 108}
    done = written(tmp_path / "done.csv", [row | {"queue": truth[row["id"]]} for row in picked])
    said = train(pile, done)
    assert "120 labelled rows and 280 unlabelled rows" in said and "routes nothing" in said
    assert 12 <= storage.load(tmp_path / "model").manifest.fields[0].scores["tickets"] < 16

    more = map(json.loads, run("pick", tmp_path / "model", pile, done, "--count", 999).splitlines())
    assert {row["id"] for row in more} == truth.keys() - {row["id"] for row in picked}


def test_pick_needs_no_encoder(model, pile):
    ids = [json.loads(line)["id"] for line in run("pick", model, pile, "--count", 8).splitlines()]
    assert len(ids) == 8
    assert {row["queue"] for row in tickets(400) if row["id"] in ids} == set(QUEUES)


def test_a_desk_that_starts_from_names_comes_to_route(tmp_path, flags):
    file = written(tmp_path / "stream.csv", tickets(300))
    scores = json.loads(run("simulate", file, *flags, "--feedback", "desk", "--json"))
    assert scores["history"] == 0 and scores["frozen_accuracy"] > 0.95
    assert 0.5 < scores["auto_share"] < 1 and scores["auto_precision"] > 0.95


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--encoder", ""), "needs a pretrained encoder"),
        (("--kind", "batch"), "leave out --kind"),
        (("--multi-label", "queue"), "one label a ticket"),
        (("--label", "urgency"), "one --label"),
    ],
)
def test_what_cannot_start_from_names_is_refused(tmp_path, flags, more, message):
    code = 2 if "--label" in more else 1
    assert message in run("train", *flags, *more, "--out", tmp_path / "model", code=code)
    assert not (tmp_path / "model").exists()
