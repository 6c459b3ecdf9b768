"""Journal entries made from generated tickets, and models to fold them into."""

import copy
import functools
import json
from datetime import UTC, datetime, timedelta

from classifier.fold import Fold
from classifier.plan import Plan
from schemas.journal import Example, LabelCommand
from schemas.messages import chosen
from tests.tickets import QUEUES, tickets, trained

ONLINE = ("adaptive", "river-nb", "river-lr")
START = datetime(2030, 1, 1, tzinfo=UTC)
PROBES = tickets(40, seed=99, queues=(*QUEUES, "legal"))
_trained = functools.cache(trained)


def fresh(kind="adaptive", **options):
    return copy.deepcopy(_trained(kind, **options))


def example(row, queue=None, second=0, **more):
    fields = {
        "id": row["id"],
        "text": {"title": row["title"], "body": row["body"]},
        "labels": {"queue": [queue or row["queue"]]},
        "time": START + timedelta(seconds=second),
        "origin": {"topic": "feedback", "partition": 0, "offset": second},
    }
    return Example(**fields | more)


def lessons(count, seed=1, queues=(*QUEUES, "legal")):
    return [example(row) for row in tickets(count, seed, queues)]


def folded(model, entries):
    """The fold of a whole journal, and what became of each example."""
    plan, own = Plan(), []
    for offset, entry in enumerate(entries):
        if isinstance(entry, Example | LabelCommand):
            own.append((offset, entry))
        else:
            plan.note(offset, entry)
    fold = Fold(model, plan)
    return fold, [applied.outcome for applied in fold.apply(own)]


def by_ticket(predicted):
    return [json.loads(own)["fields"] for own in predicted.json([0] * len(predicted.familiar), "")]


def answers(model, rows=PROBES):
    return by_ticket(model.predict([[row["title"], row["body"]] for row in rows]))


def labels(model, rows, field="queue"):
    return [label for answer in answers(model, rows) for label in chosen(answer[field])]


def state(fold):
    weights = [h.linear.weights[: len(fold.model.vocabulary)] for h in fold.model.heads.values()]
    return fold.version, [own.tobytes() for own in weights], answers(fold.model)
