"""Turning what was served, and what people said of it, into evidence and new thresholds.

Silence about a routed ticket is evidence that it was right, but only once its correction has had
time to arrive. No clock can say when that is: desks close at night, and have backlogs. So counts
of decisions wait until people's labels are for tickets that were served as late as they were.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from classifier.model.head import Head
from classifier.routing.evidence import Count, Record, bins_of
from classifier.routing.report_rate import REPORT_RATES
from classifier.routing.thresholds import MOST_SURGE
from schemas.journal import LabelCommand, Rename
from schemas.names import label_key

_MOST_WAITING = 256  # batches of counts; past this, neighbours are merged
_LABELS_FOR_PROGRESS = 3  # the median of these says how far people have got
_REFIT_SHARE = 0.02  # of the window: the new tickets that call for a refit
_REFIT_MISROUTES = 2
_REPORT_RATE_SHARE = 0.08  # the same for a new estimate of the report rate, which costs more
_USUALLY_UNKNOWN = 0.08  # the share of tickets with a new label that is still no new topic
_ANSWERS_FOR_A_SHARE = 100
_REPORT_RATE_WINDOWS = 3
_PAST_WEIGHT = 4  # what those windows count for together, as they overlap
_LABELS_REMEMBERED = 80  # at least, on a desk that labels few of its tickets


class ServedAnswer(NamedTuple):
    """What this model answered for a ticket, and whether a person's label agrees."""

    label: str | None  # the first, as the model names it now
    certainty: float | None  # None if the threshold did not make the decision
    routed: bool
    served_at: int
    right: bool
    was_right: bool | None = None  # by the ticket's previous label, if it had one


class Decisions(NamedTuple):
    """How many tickets got one answer."""

    label: str | None
    certainty: float
    routed: bool
    tickets: int


class Queue(BaseModel):
    """The counts of one decision that are not evidence yet, oldest first.

    A batch is the time when it was served, and a count of tickets for each row and bin.
    """

    batches: list[tuple[int, list[tuple[int, int, int]]]] = []
    latest: list[int] = []  # when the tickets that were labelled last had been served


class TrackerState(BaseModel):
    """All that a tracker keeps apart from the calibration."""

    unproven: bool  # the model was hardly tested, so any label is better evidence than none
    precisions: dict[str, float] = {}  # by label key, for the labels that have their own
    reviewed: Queue = Queue()
    routed: Queue = Queue()
    tickets: int = 0  # counted so far
    surge: float = 0  # the most excess errors in any run of tickets up to the latest (CUSUM)
    unknown_labels: float = 0  # the same for labels that the model lacks
    last_held: dict[int, int] = {}  # by row: `tickets` at the latest held correction to that label
    past_fits: list[float] = [0.0] * len(REPORT_RATES)  # a moving average of the report rate's
    no_past: float = 1  # the share of that average that is still empty
    # Since the evidence last faded, since the last refit, and since the report rate's:
    labels_to_fade: int = 0
    tickets_to_fit: int = 0
    labels_to_fit: int = 0
    misroutes_to_fit: int = 0
    since_report_rate: int = 0


class DecisionTracker:
    """Keeps a head's calibration up to date. Counts alone never change its answers.

    A `frozen` one keeps the evidence for reports, and leaves the answers as they are.
    """

    def __init__(self, head: Head, state: TrackerState, frozen: bool = False) -> None:
        self._head, self._calibration = head, head.calibration
        self._evidence = head.calibration.evidence
        self.state, self._frozen = state, frozen
        self._index_labels()

    def set_precision(self, label: str, precision: float | None) -> None:
        """Give a label its own precision, or with None the field's again."""
        self.state.precisions.pop(label_key(label), None)
        if precision is not None:
            self.state.precisions[label_key(label)] = precision
        self.index_labels()

    def apply_command(self, command: LabelCommand) -> None:
        """Follow a command that the head has had. Merged labels keep the higher precision."""
        precisions = self.state.precisions
        if isinstance(command, Rename) and label_key(command.label) in precisions:
            precision, key = precisions.pop(label_key(command.label)), label_key(command.to)
            precisions[key] = max(precision, precisions.get(key, 0))
        self.index_labels()

    def index_labels(self) -> None:
        """Take note that the head's labels have changed."""
        before = self._calibration.label_precisions
        self._index_labels()
        if self._calibration.label_precisions != before:
            self._refit()

    def add_decisions(self, served_at: int, counts: list[Decisions]) -> None:
        """Add a batch of answers. They wait until their corrections have had time to arrive."""
        evidence = self._evidence
        bins = bins_of(np.array([count.certainty for count in counts])).tolist()
        batches: dict[bool, list[tuple[int, int, int]]] = {False: [], True: []}
        for (label, _, routed, tickets), bin_ in zip(counts, bins, strict=True):
            row = self._row(label)
            batches[routed].append((row, bin_, tickets))
            evidence.add_to_record(row, tickets, Record.RECENT, Record.RECENT_ROUTED)
            if routed:
                evidence.records[Record.RECENT_ROUTED, row] += tickets
        for routed, batch in batches.items():
            if batch:
                _enqueue(self._queue(routed), served_at, batch)

    def add_served(self, answer: ServedAnswer) -> None:
        """Add a person's label for a ticket that this model served."""
        if answer.certainty is None:
            return
        state, routed = self.state, answer.routed
        row, bin_ = self._cell(answer.label, answer.certainty)
        if answer.was_right is None:
            self._release(routed, answer.served_at)
        else:
            self._count(row, bin_, routed, answer.was_right, -1)
        self._count(row, bin_, routed, answer.right, 1)
        state.labels_to_fade += 1
        self._refit_if_due()

    def add_held(self, answer: ServedAnswer, label: str, chance: float) -> None:
        """Add the honest errors that a held correction to `label` hides, on average.

        Without them precision would seem to rise, and thresholds would fall. Wrong feedback is a
        random sample of the tickets. So the estimate is `chance`, the probability that the label is
        right for this ticket, times the number of tickets since the previous held correction.
        """
        state, row = self.state, self._row(label)
        tickets = state.tickets - state.last_held.get(row, state.tickets)
        state.last_held[row] = state.tickets
        if answer.certainty is not None and tickets:
            reported = self._calibration.report_rate if answer.routed else 1
            errors = min(chance * tickets, 1) * reported
            self._count(*self._cell(answer.label, answer.certainty), answer.routed, False, errors)

    def add_unknown_label(self) -> None:
        """Note that a served ticket got a label that the model lacks.

        A run of these is a new topic, whose misroutes will follow, so it adds to the surge.
        """
        self.state.unknown_labels = min(self.state.unknown_labels + 1, MOST_SURGE)

    def recount_errors(self, answers: list[ServedAnswer], change: int) -> None:
        """Take back errors that were added, with a `change` of -1, or count them again with 1."""
        for answer in answers:
            if answer.certainty is not None:
                row, bin_ = self._cell(answer.label, answer.certainty)
                self._count(row, bin_, answer.routed, False, change)
        if answers and not self._frozen:
            self._refit()

    def recent_share(self, label: str) -> float | None:
        """The share of the recent answers that gave this label. None if there were too few."""
        row, counts = self._row(label), self._evidence.counts
        by_row = counts[Count.ROUTED].sum(axis=1) + counts[Count.REVIEWED].sum(axis=1)
        return float(by_row[row] / by_row.sum()) if by_row.sum() >= _ANSWERS_FOR_A_SHARE else None

    def add_unserved(self, column: int, certainty: float, right: bool, audit: bool) -> None:
        """Add a label for a ticket that this model did not serve, with what it says of it now.

        Most such labels are corrections, so only audits are a fair sample. Without better
        evidence all are taken, which can only err toward review.
        """
        state, evidence = self.state, self._evidence
        if audit or state.unproven:
            state.unproven = not audit
            evidence.reserve(column + 2)
            cell = column + 1, int(bins_of(np.array(certainty)))
            evidence.counts[Count.TESTED][cell] += 1
            evidence.counts[Count.TESTED_WRONG][cell] += not right
            self._refit_if_due()

    def _refit(self) -> None:
        """Bring the confidences and thresholds up to date now."""
        state, calibration = self.state, self._calibration
        with_reviews = state.unproven or self._evidence.reviews_are_answered()
        state.since_report_rate += max(state.tickets_to_fit, state.labels_to_fit)
        state.tickets_to_fit = state.labels_to_fit = state.misroutes_to_fit = 0
        if state.since_report_rate >= _REPORT_RATE_SHARE * calibration.window:
            self._update_report_rate(with_reviews)
            state.since_report_rate = 0
        calibration.refit(max(state.surge, 0) + max(state.unknown_labels, 0), with_reviews)

    def _update_report_rate(self, with_reviews: bool) -> None:
        """The report rate is a habit of the desk, so it is judged over several windows."""
        state, calibration = self.state, self._calibration
        if not self._evidence.total(Count.ROUTED):
            return
        fits = calibration.report_rate_fits(with_reviews, state.tickets)
        step = min(state.since_report_rate / calibration.window, 1) / _REPORT_RATE_WINDOWS
        past = (1 - step) * np.array(state.past_fits) + step * fits
        state.past_fits, state.no_past = past.tolist(), state.no_past * (1 - step)
        calibration.set_report_rate(state.no_past * fits + _PAST_WEIGHT * past)

    def _index_labels(self) -> None:
        self._columns = {label_key(label): column for label, column in self._head.live().items()}
        self._calibration.label_precisions = {
            self._columns[key]: precision
            for key, precision in self.state.precisions.items()
            if key in self._columns
        }

    def _row(self, label: str | None) -> int:
        row = self._columns.get(label_key(label), -1) + 1 if label else 0
        self._evidence.reserve(row + 1)
        return row

    def _cell(self, label: str | None, certainty: float) -> tuple[int, int]:
        return self._row(label), int(bins_of(np.array(certainty)))

    def _queue(self, routed: bool) -> Queue:
        return self.state.routed if routed else self.state.reviewed

    def _count(self, row: int, bin_: int, routed: bool, right: bool, change: float) -> None:
        """Count a label, or with a `change` of -1 take one back."""
        state, counts, records = self.state, self._evidence.counts, self._evidence.records
        if routed:
            table = Count.ROUTED_RIGHT if right else Count.ROUTED_WRONG
        else:
            table = Count.REVIEW_RIGHT if right else Count.REVIEW_WRONG
        counts[table, row, bin_] = max(0, counts[table, row, bin_] + change)
        if routed and not right:
            records[Record.WRONG, row] = max(0, records[Record.WRONG, row] + change)
            state.misroutes_to_fit += 1
            if row - 1 not in self._calibration.label_precisions:
                self._add_to_surge(change / self._calibration.report_rate)

    def _add_to_surge(self, errors: float) -> None:
        self.state.surge = min(self.state.surge + errors, MOST_SURGE)

    def _release(self, routed: bool, served_at: int) -> None:
        """Note how far people have got, and make evidence of the decisions up to there."""
        queue = self._queue(routed)
        queue.latest = [*queue.latest, served_at][-_LABELS_FOR_PROGRESS:]
        reached = sorted(queue.latest)[(len(queue.latest) - 1) // 2]
        due = [cell for time, batch in queue.batches if time <= reached for cell in batch]
        if not due:
            return
        queue.batches = [batch for batch in queue.batches if batch[0] > reached]
        state, evidence, calibration = self.state, self._evidence, self._calibration
        tickets = sum(count for _, _, count in due)
        age = min(tickets / calibration.window, state.labels_to_fade / _LABELS_REMEMBERED)
        state.labels_to_fade = max(0, state.labels_to_fade - round(age * _LABELS_REMEMBERED))
        evidence.fade(np.exp(-age))
        # Past errors fade with reviewed tickets too, or routing that stopped would never restart.
        state.surge *= float(np.exp(-age))
        # What these tickets allow may take a sum below zero, since their errors are still to come.
        if routed:
            state.surge = max(state.surge, 0)
        state.unknown_labels = max(state.unknown_labels, 0) - tickets * _USUALLY_UNKNOWN
        for row, bin_, count in due:
            evidence.counts[Count.ROUTED if routed else Count.REVIEWED, row, bin_] += count
            if routed:
                evidence.add_to_record(row, count, Record.ROUTED, Record.WRONG)
                if row - 1 not in calibration.label_precisions:
                    self._add_to_surge(-count * (1 - calibration.precision))
            else:
                evidence.fade_record(row, count, Record.ROUTED, Record.WRONG)
        state.tickets += tickets
        state.tickets_to_fit += tickets

    def _refit_if_due(self) -> None:
        state, window = self.state, self._calibration.window
        state.labels_to_fit += 1
        news = max(state.tickets_to_fit, state.labels_to_fit)
        due = news >= min(_REFIT_SHARE * window, 16) or state.misroutes_to_fit >= _REFIT_MISROUTES
        if due and not self._frozen:
            self._evidence.limit_tested(window)
            self._refit()


def _enqueue(queue: Queue, served_at: int, batch: list[tuple[int, int, int]]) -> None:
    queue.batches.append((served_at, batch))
    if len(queue.batches) <= _MOST_WAITING:
        return
    # Merge the older half in pairs, each under its later time.
    older, queue.batches = queue.batches[: _MOST_WAITING // 2], queue.batches[_MOST_WAITING // 2 :]
    merged = []
    for (first_time, first), (second_time, second) in zip(older[::2], older[1::2], strict=True):
        totals = Counter[tuple[int, int]]()
        for row, bin_, tickets in first + second:
            totals[row, bin_] += tickets
        cells = [(row, bin_, tickets) for (row, bin_), tickets in totals.items()]
        merged.append((max(first_time, second_time), cells))
    queue.batches[:0] = merged
