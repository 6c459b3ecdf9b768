"""Finding wrong feedback: a bulk edit, a slow flood, or agents who dump tickets in one queue.

An honest correction mostly names a label that the model thought possible. One that surprises the
model raises the suspicion of the runs that it belongs to, and other feedback lowers it again.
This is a CUSUM test. It counts corrections and never time, so their pace does not matter.

    Run                              Finds
    to one label                     a slow flood, and dumping by many agents
    to one label, by one agent       the same from one agent, without holding the others' feedback
    by one agent                     an agent who gives labels at random
    to one label, with little else   a bulk edit, before the model has learned to expect it

Honest changes surprise the model too. `Run.honest_part` tells them apart.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from classifier.learning.correction_runs import (
    HIGHEST_SUSPICION,
    Burst,
    Correction,
    LabelledTicket,
    Run,
    UsualRates,
)

_LEAST_ERROR_RATE = 0.1  # however good the model is, honest corrections are not that rare
_LEAST_SHARE = 0.1  # of the corrections, that any one label is expected to get
_UNFORESEEN = 0.1  # the share of honest corrections that the model's probabilities say nothing of
_RELIEF = 1.0  # the most by which one expected correction lowers the suspicion

_LIMIT = 7.0  # of suspicion, not counting the part that one honest change could explain
_HOLD_ALL = 18.0  # above this suspicion, even the corrections that the model expected are held
_FADE = 0.15  # with each correction to another label
_AGENT_MARGIN = 0.5  # the surprise that each of an agent's corrections is allowed

# A burst counts 1 for each surprise. It is held early, and learned after all if it ends early.
_BURST_HELD, _BURST_LIMIT, _BURST_FADE = 3.2, 15.0, 1.5
_TWO_LABELS = 0.85  # if two labels have this share of the tickets, most corrections join them

_MOST_AGENTS = 200  # under suspicion at one time
_RECENT_TICKETS, _RECENT_FOR_ONE_LABEL = 60, 30
_RECENT_CORRECTIONS = 200


class Judgement(NamedTuple):
    """Whether to hold a ticket, and what it has shown about earlier ones."""

    hold: bool
    cleared: Sequence[int] = ()  # tickets that need not be held or doubted any longer
    doubted: Sequence[int] = ()  # tickets of the same run, some of which were learned


def surprise(chance: float, error_rate: float, share: float) -> float:
    """The log likelihood ratio of a ticket that was moved at random, to an honest correction.

    `chance` is the calibrated probability of the person's label for this ticket. For an average
    ticket it is the `error_rate`, times that label's `share` of the corrections. So honest
    corrections, which come where the chance is higher, have a surprise under zero on average.
    """
    average = max(error_rate, _LEAST_ERROR_RATE) * share
    return max(-math.log(_UNFORESEEN + (1 - _UNFORESEEN) * chance / average), -_RELIEF)


class FeedbackGuard(BaseModel):
    """Judges the feedback for one label field, in order. It keeps only the runs under way."""

    by_label: dict[str, Run] = {}
    by_agent_and_label: dict[str, dict[str, Run]] = {}
    by_agent: dict[str, Run] = {}
    bursts: dict[str, Burst] = {}
    recent: list[LabelledTicket] = []  # the latest that were not held
    corrected_to: list[str] = []  # the labels of the latest corrections among those

    def share_of_corrections(self, key: str, answer: str, rates: UsualRates) -> float:
        """The share of corrections that would usually name this label, when `answer` was given.

        Wrong feedback that was learned makes its label likelier for every ticket. So that the
        rest still surprises, the label's share of the learned corrections counts too.
        """
        among_others = min(rates.label(key) / max(1 - rates.label(answer), 1e-9), 1)
        return max(among_others, self.corrected_to.count(key) / _RECENT_CORRECTIONS, _LEAST_SHARE)

    def judge(self, given: LabelledTicket, rates: UsualRates) -> Judgement:
        """Judge the next feedback, which is a `Correction` unless it agrees with the model."""
        cleared, doubted = self._fade_bursts(given.label), list[int]()
        if isinstance(given, Correction):
            hold, honest, others = self._judge_correction(given, rates)
            cleared += honest
            doubted += others
        else:  # the first tickets of a bulk edit may have taught the model to agree with more
            burst = self.bursts.get(given.label)
            hold = burst is not None and burst.holding and burst.includes(given.agent)
            if burst and hold and not burst.confirmed:
                burst.tickets.add(given.ticket)
        if not hold:
            self._keep(given)
        return Judgement(hold, cleared, doubted)

    def _keep(self, given: LabelledTicket) -> None:
        """Add a ticket to the recent ones, in which no label may crowd out the others."""
        labels = [other.label for other in self.recent]
        if labels.count(given.label) >= _RECENT_FOR_ONE_LABEL:
            del self.recent[labels.index(given.label)]
        self.recent.append(LabelledTicket(0, None, given.label, given.features))
        del self.recent[:-_RECENT_TICKETS]
        if isinstance(given, Correction):
            self.corrected_to.append(given.label)
            del self.corrected_to[:-_RECENT_CORRECTIONS]

    def _judge_correction(self, correction: Correction, rates: UsualRates) -> Judgement:
        runs, burst = self._follow_runs(correction), self._follow_burst(correction, rates)
        least = 0 if correction.surprise > 0 else _HOLD_ALL
        holding = [run for run in runs if run.confirmed and run.suspicion > least]
        if burst.suspicion > _BURST_HELD:
            holding.append(burst)
        honest: list[Correction] = []
        if holding:  # a short run inside a long flood may look honest by chance
            longest = max(holding, key=lambda run: (run.unexplained, len(run.latest)))
            honest = longest.honest_part(correction, rates, self.recent)
        if honest:
            for run in runs:
                run.suspicion = min(run.suspicion, _LIMIT)
        hold = bool(holding) and not honest
        burst.holding = hold and burst.suspicion > _BURST_HELD
        for run in holding:
            run.unexplained = run.unexplained + 1 if hold else 0
        if hold and any(run.confirmed for run in holding):
            burst.tickets.clear()  # its end will not make them honest
        elif hold:
            burst.tickets.update(other.ticket for other in burst.latest)
        if hold:
            return Judgement(True, doubted=[c.ticket for run in holding for c in run.latest])
        return Judgement(False, cleared=[other.ticket for other in honest])

    def _follow_runs(self, correction: Correction) -> list[Run]:
        """Add a correction to its runs, and return them."""
        agent = correction.agent
        runs = [] if agent is None else self._follow_agent(agent, correction)
        if not any(run.confirmed for run in runs):
            runs.append(self._follow_label(self.by_label, correction))
        elif shared := self.by_label.get(correction.label):
            # This agent's own run explains that part, so other agents are not held for it.
            others = [other for other in shared.latest if other.agent != agent]
            if len(others) < len(shared.latest):
                shared.suspicion = min(shared.suspicion, sum(other.surprise for other in others))
                shared.latest = others
                shared.confirmed &= shared.suspicion > _LIMIT
        return [run for run in runs if run.suspicion > 0]

    def _follow_agent(self, agent: str, correction: Correction) -> list[Run]:
        labels = self.by_agent_and_label.pop(agent, {})
        runs = [self._follow_label(labels, correction)]
        if labels:
            self.by_agent_and_label[agent] = labels
        if not runs[0].confirmed:  # one wrong label is no reason to doubt the agent's others
            run = self.by_agent.pop(agent, None) or Run()
            excess = correction.surprise - _AGENT_MARGIN
            run.change(excess)
            if excess > 0:
                run.add(correction)
                run.confirmed |= run.suspicion * run.variety("label") > _LIMIT
            if run.suspicion > 0:
                self.by_agent[agent] = run
                runs.append(run)
        for by_agent in (self.by_agent, self.by_agent_and_label):
            if len(by_agent) > _MOST_AGENTS:
                del by_agent[next(iter(by_agent))]  # the agent who has been silent longest
        return runs

    def _follow_label(self, runs: dict[str, Run], correction: Correction) -> Run:
        """Add a correction to its label's run among these, and let the others fade."""
        run = runs.pop(correction.label, None) or Run()
        for label, other in list(runs.items()):
            other.change(-_FADE)
            if other.suspicion <= 0:
                del runs[label]
        run.change(correction.surprise)
        if correction.surprise > 0:
            run.add(correction)
            # Tickets from one label may be a reorganisation, which the model soon expects.
            run.confirmed |= run.suspicion * run.variety("answer") > _LIMIT
            run.confirmed |= run.suspicion == HIGHEST_SUSPICION
        if run.suspicion > 0:
            runs[correction.label] = run
        return run

    def _follow_burst(self, correction: Correction, rates: UsualRates) -> Burst:
        burst = self.bursts.setdefault(correction.label, Burst())
        if not burst.includes(correction.agent):
            return Burst()
        if correction.surprise > 0:
            burst.change(1)
        else:  # it may be expected only because the first few tickets were learned
            share = rates.label(correction.label) + rates.label(correction.answer)
            burst.change(0.5 if share < _TWO_LABELS else -0.5)
        burst.suspicion = max(burst.suspicion, 0)
        burst.add(correction)
        if burst.suspicion > _BURST_LIMIT:
            burst.confirmed = True
            self.by_label.pop(correction.label, None)  # so that its end is the end of holding
        return burst

    def _fade_bursts(self, label: str) -> list[int]:
        """Lower the other labels' bursts. Returns the tickets of those that this ends early."""
        cleared: list[int] = []
        for other, burst in list(self.bursts.items()):
            if other != label:
                burst.change(-2 * _BURST_FADE if burst.confirmed else -_BURST_FADE)
                burst.holding &= burst.suspicion > _BURST_HELD
                if burst.suspicion <= 0:
                    cleared += sorted(self.bursts.pop(other).tickets)
        return cleared
