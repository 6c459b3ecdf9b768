"""Labelling a pile in the order that teaches most."""

import random
from collections import Counter
from string import ascii_lowercase

from classifier.routing.evidence import Count
from schemas.journal import Declare
from tests.classifier.journals import replayed
from tests.kafka import eventually
from tests.streamlabel.console.desk import click, running_desk, shown
from tests.streamlabel.operating.commands import queues
from tests.tickets import QUEUES, dataset, tickets
from trainer.fitting.training import TrainingOptions, train
from worker.serving.journal import entry_of


def blank_model():
    return train(dataset([]), TrainingOptions(["title", "body"], budget=1)).model


def test_a_pile_is_shown_typical_tickets_first_with_a_random_part(deployment, new_page):
    # Tickets that are like no other teach nothing, though the model is no surer of the rest.
    rng = random.Random(0)
    words = ("".join(rng.choices(ascii_lowercase, k=8)) for _ in range(600))
    odd = [{"id": f"O-{n}", "title": next(words), "body": next(words)} for n in range(300)]
    rows = {row["id"]: row for row in tickets(400)}
    with running_desk(deployment, deployment.save(blank_model())) as desk:
        for queue in QUEUES:
            deployment.run("labels", "declare", queue)
        deployment.predict([*odd, *rows.values()])
        desk.await_waiting(700)
        page = desk.open_by_link(new_page())
        with page.expect_navigation():
            page.get_by_role("link", name="most instructive first").click()
        assert "being picked" in page.inner_text("main")
        eventually(lambda: page.reload() and "being picked" not in page.inner_text("main"))
        click(page, "S Skip")  # the ticket that was shown meanwhile

        typical = Counter()
        for _ in range(20):
            queue = rows.get(shown(page), {}).get("queue")
            if "Like many others" in page.inner_text("article"):
                typical[queue] += 1
            with page.expect_navigation():
                page.click(f"[name=choice][value={queue or 'bug'}]")
        assert typical.total() == 18 and set(QUEUES) <= set(typical) and typical[None] <= 1
        deployment.settle()
        examples = deployment.examples()
        first, second = (place for place, example in enumerate(examples) if not example.typical)
        assert second == first + 10

    # Only the others are evidence of the precision.
    model = blank_model()
    replayed(model, [*(Declare(field="queue", label=queue) for queue in QUEUES), *examples])
    assert model.heads["queue"].calibration.evidence.total(Count.TESTED) == 2


def test_a_label_that_is_declared_with_a_description_is_suggested(deployment, model, new_page):
    with running_desk(deployment, model) as desk:
        page = desk.open_by_link(new_page())
        page.goto(f"{desk.url}/labels")
        form = page.get_by_role("form", name="Declare")
        form.get_by_label("Label").fill("legal")
        form.get_by_label("Description").fill("a subpoena, <b>lawsuit</b> or court")
        click(form, "Declare")
        assert "from its description" in page.inner_text("main")
        deployment.settle()
        entries = map(entry_of, deployment.records(deployment.topics.journal))
        (declared,) = (entry for entry in entries if isinstance(entry, Declare))
        assert declared.description == "a subpoena, <b>lawsuit</b> or court"
        ticket = {"id": "L", "title": "subpoena", "body": "a lawsuit in court"}
        assert queues(deployment.predict([ticket])) == ["legal"]
