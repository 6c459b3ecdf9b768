"""Runs of corrections that may have one cause, and the signs that such a run is honest."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import with_config

from classifier.native.jit import Doubles, Keys

HIGHEST_SUSPICION = 24.0  # more would take too long to fade
_CORRECTIONS_KEPT = 32

_NEARLY_ALL = 0.8
_RAREST, _COMMONEST = 0.01, 0.35  # shares of all tickets that a topic's word is taken to be in
_WORD_EVIDENCE = 16  # a log likelihood ratio. It is high, since the word is the best of hundreds
_LABEL_EVIDENCE, _MORE_FOR_EACH_TICKET = 2.0, 0.25  # a long run is tested many times
_MOST, _ENOUGH_OTHERS = 0.7, 20  # to tell that people have stopped using a label


# These are made for every example, and a dataclass costs a fraction of a pydantic model.
@with_config(ser_json_bytes="base64", val_json_bytes="base64")
@dataclass(slots=True)
class LabelledTicket:
    """A ticket with the label that a person gave it. Labels are `label_key`s."""

    ticket: int
    agent: str | None
    label: str
    features: bytes  # their keys


@dataclass(slots=True)
class Correction(LabelledTicket):
    """A ticket for which the model had another answer."""

    answer: str
    surprise: float


class UsualRates(NamedTuple):
    """The share of all tickets that usually have a label, and each of some features."""

    label: Callable[[str], float]
    features: Callable[[Keys], Doubles]


@dataclass(slots=True)
class Run:
    """Corrections that may have one cause, with the suspicion that they add up to."""

    suspicion: float = 0
    confirmed: bool = False  # the suspicion has passed its limit at some time
    latest: list[Correction] = field(default_factory=list)
    answers: dict[str, int] = field(default_factory=dict)  # the model's, over the whole run
    unexplained: int = 0  # corrections that it has held since it last looked honest

    def add(self, correction: Correction) -> None:
        self.latest = [*self.latest[1 - _CORRECTIONS_KEPT :], correction]
        self.answers[correction.answer] = self.answers.get(correction.answer, 0) + 1

    def change(self, amount: float) -> None:
        self.suspicion = min(self.suspicion + amount, HIGHEST_SUSPICION)

    def variety(self, attribute: str) -> float:
        """The share of the corrections that lack the commonest value of this attribute."""
        values = Counter(getattr(correction, attribute) for correction in self.latest)
        return 1 - max(values.values()) / len(self.latest)

    def honest_part(
        self, correction: Correction, rates: UsualRates, recent: list[LabelledTicket]
    ) -> list[Correction]:
        """The corrections that make one honest change together with this one, if any do.

        `recent` are tickets that were learned lately, to tell what is usual at present.
        """
        alike = [other for other in self.latest if other.label == correction.label]
        others = [other for other in recent if other.label != correction.label]
        if len(alike) < 3:
            return []
        moved = [other for other in alike if other.answer == correction.answer]
        # In a long flood, some stretch of tickets is alike by chance. So all of the run must be.
        is_long = self.unexplained > _NEARLY_ALL * _CORRECTIONS_KEPT
        share = len(moved) / len(alike)
        if is_long:
            share = self.answers.get(correction.answer, 0) / sum(self.answers.values())
        if _is_reorganisation(correction, share, len(alike), rates, others):
            return moved
        return [] if is_long else _with_a_common_word(correction, alike, rates, others)


@dataclass(slots=True)
class Burst(Run):
    """A run of corrections to one label, with little other feedback between them."""

    holding: bool = False  # its latest correction was held
    # Those to learn if it ends before any run confirms the suspicion.
    tickets: set[int] = field(default_factory=set)

    def includes(self, agent: str | None) -> bool:
        """Whether an agent's feedback could be part of it. Not if it is all another agent's."""
        if not self.confirmed or agent is None:
            return True
        agents = {correction.agent for correction in self.latest}
        return len(agents) > 1 or agents <= {agent, None}


def _is_reorganisation(
    correction: Correction,
    share: float,
    count: int,
    rates: UsualRates,
    others: list[LabelledTicket],
) -> bool:
    """Whether more tickets come from one label than a random choice of tickets would give."""
    source = correction.answer
    in_use = [other.label for other in others[-_ENOUGH_OTHERS:]]
    if share >= _MOST and len(in_use) == _ENOUGH_OTHERS and source not in in_use:
        return True
    overall = rates.label(source) / max(1 - rates.label(correction.label), 1e-9)
    lately = sum(other.label == source for other in others) / (len(others) + 5)
    usual = max(overall, lately, _RAREST)
    if share < _NEARLY_ALL or share <= usual:
        return False
    return count * _divergence(share, usual) >= _LABEL_EVIDENCE + _MORE_FOR_EACH_TICKET * count


def _with_a_common_word(
    correction: Correction,
    alike: list[Correction],
    rates: UsualRates,
    others: list[LabelledTicket],
) -> list[Correction]:
    """Those of `alike` that share a rare feature with this correction, if nearly all do."""
    keys = _unpack(correction.features)
    shares = _counts(keys, [other.features for other in alike]) / len(alike)
    keys, shares = keys[shares >= _NEARLY_ALL], shares[shares >= _NEARLY_ALL]
    if not len(keys):
        return []
    lately = _counts(keys, [other.features for other in others]) / (len(others) + 5)
    # Tickets that have the label already are not corrected to it, so the others' words stand out.
    overall = rates.features(keys) / max(1 - rates.label(correction.label), _RAREST)
    usual = np.maximum(np.maximum(overall, lately), _RAREST)
    evidence, key = max(
        (len(alike) * _divergence(share, rate) if rate <= _COMMONEST else 0, key)
        for key, share, rate in zip(keys.tolist(), shares.tolist(), usual.tolist(), strict=True)
    )
    if evidence < _WORD_EVIDENCE:
        return []
    return [other for other in alike if key in _unpack(other.features)]


def _divergence(seen: float, usual: float) -> float:
    """The log likelihood ratio, for each ticket, of the share that was seen to the usual one."""
    seen = min(seen, 0.999)
    usual = min(usual, 0.999)
    return seen * math.log(seen / usual) + (1 - seen) * math.log((1 - seen) / (1 - usual))


def _unpack(keys: bytes) -> Keys:
    return np.frombuffer(keys, np.uint32)


def _counts(keys: Keys, tickets: list[bytes]) -> Doubles:
    """How many of the tickets have each key."""
    found = np.sort(_unpack(b"".join(tickets)))
    counts = np.searchsorted(found, keys, "right") - np.searchsorted(found, keys, "left")
    return counts.astype(np.float64)
