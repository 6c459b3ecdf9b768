"""Turning people's labels into evidence about parent answers."""

from collections.abc import Sequence

from pydantic import BaseModel

from classifier.model.head import Head
from classifier.model.parents import Parents
from classifier.routing.recent_errors import ErrorsState, RecentErrors
from classifier.routing.tracker import DecisionTracker, ServedAnswer, TrackerState
from schemas.journal import Served
from schemas.names import is_within, parents_of

_MOST_HELD = 200


class ParentState(BaseModel):
    """All that a parent tracker keeps apart from the calibration."""

    tracker: TrackerState
    errors: ErrorsState = ErrorsState()
    held: dict[int, ServedAnswer] = {}  # by ticket: the latest answers whose examples are held


class ParentTracker:
    """Keeps the calibration of a field's parents up to date, as `tracker` is given decisions."""

    def __init__(self, parents: Parents, state: ParentState | None, frozen: bool) -> None:
        untested = not parents.head.calibration.is_tested
        self.state = state or ParentState(tracker=TrackerState(unproven=untested))
        self.tracker = DecisionTracker(parents.head, self.state.tracker, frozen)
        self._parents = parents
        self._errors = RecentErrors(self.tracker, self.state.errors)

    def index_labels(self, children: Head) -> None:
        """Take note that the field's labels have changed."""
        self._parents.index_labels(children)
        self.tracker.index_labels()

    def is_only_a_parent(self, labels: Sequence[str]) -> bool:
        return self._parents.is_only_a_parent(labels)

    def as_counted(
        self, child: ServedAnswer, labels: Sequence[str], previous: Sequence[str] | None
    ) -> ServedAnswer:
        """On a ticket in review, a bare `Billing` does not show whether the label was right."""
        if not child.routed and self.is_only_a_parent(labels):
            return child._replace(certainty=None)
        if not child.routed and self.is_only_a_parent(previous or ()):
            return child._replace(was_right=None)
        return child

    def add(self, ticket: int, answer: ServedAnswer | None, hold: bool = False) -> None:
        """Add a person's label. One that the guard says to `hold` is no evidence yet."""
        held = self.state.held
        held.pop(ticket, None)
        if answer and hold:
            self._errors.settle(ticket)
            held[ticket] = answer
            if len(held) > _MOST_HELD:
                del held[next(iter(held))]
        elif answer:
            self._errors.add(ticket, answer)

    def add_held(self, answer: ServedAnswer | None, label: str, chance: float) -> None:
        """As `DecisionTracker.add_held`, for a correction to a label outside the served parent."""
        if answer and not answer.right:
            self.tracker.add_held(answer, [*parents_of(label), label][0], chance)

    def reconsider(self, cleared: Sequence[int], doubted: Sequence[int]) -> None:
        """Follow the guard, when it changes its mind about earlier tickets."""
        if not (cleared or doubted):
            return
        self._errors.withdraw(doubted)
        self._errors.restore(cleared)
        for ticket in cleared:
            self.add(ticket, self.state.held.get(ticket))


def parent_answer(
    served: Served | None,
    child: ServedAnswer,
    labels: Sequence[str],
    previous: Sequence[str] | None,
) -> ServedAnswer | None:
    """A `served` parent against a person's labels, or None if they do not show whether it is right.

    `child` is the answer that it came with, and `previous` are the ticket's earlier labels.
    """
    if not (served and served.labels):
        return None
    name = served.labels[0]
    right = parent_is_right(name, child.label, labels)
    if right is None:
        return None
    routed, was_right = (
        served.decision == "auto",
        parent_is_right(name, child.label, previous or ()),
    )
    return ServedAnswer(name, served.certainty, routed, child.served_at, right, was_right)


def parent_is_right(parent: str, child: str | None, labels: Sequence[str]) -> bool | None:
    """Whether a person's label is within the parent that was served. None if it is above it.

    `child` is today's name of the answer. If it was renamed, its parent may have been so too.
    """
    if len(labels) != 1:
        return None
    names = [parent, *parents_of(child or "")[len(parents_of(parent)) :][:1]]
    if any(is_within(labels[0], name) for name in names):
        return True
    return None if any(is_within(name, labels[0]) for name in names) else False
