"""The report rate: the share of the misroutes that comes back.

Under the threshold every error is seen, and above it only the reported ones. So the rate shows as
a step in the errors at the threshold. Each possible rate is judged by how well it lets one curve
fit both sides.
"""

import numpy as np

from classifier.native.jit import Doubles
from classifier.routing.curve import OFFSET_PENALTY, Curve, Samples

REPORT_RATES = np.array([1, 0.85, 0.7, 0.55, 0.42, 0.3, 0.2, 0.1])
# A misrouted ticket usually cannot be solved where it is, so on most desks nearly all come back.
_PRIOR = np.array([12, *REPORT_RATES[1:]])
_WORST_FIT = -70  # so that one bad period cannot rule a rate out for long
_MANY_TICKETS = 3000
_LEAST_OFFSET_PENALTY = 0.1
_LEAST_BANDWIDTH = 0.8  # in log odds, around the threshold
_HIGHEST_THRESHOLD = 0.95


def report_rate_fits(curve: Curve, samples: Samples, thresholds: Doubles, tickets: int) -> Doubles:
    """For each of REPORT_RATES, the log likelihood of its best curve, relative to the highest.

    `curve` is the present one, and is changed. `thresholds` are those of the samples.

    With few `tickets` so far, the fit uses all answers and takes the labels to be alike, which
    finds the rate soonest. But any fault in the curve's shape then looks like a step. So with many
    tickets, it keeps to the answers near the threshold and lets each label have its own level.
    """
    growth = (max(tickets, 1) / _MANY_TICKETS) ** 2
    confidence = curve.confidence(samples.certainty, samples.rows)
    distance = _log_odds(confidence) - _log_odds(np.clip(thresholds, 0.01, _HIGHEST_THRESHOLD))
    weights = np.exp(-((distance / (_LEAST_BANDWIDTH * (1 + 1 / growth))) ** 2) / 2)
    near = samples._replace(answers=samples.answers * weights, errors=samples.errors * weights)
    penalty = _LEAST_OFFSET_PENALTY + OFFSET_PENALTY / (1 + growth)
    fits = np.array([curve.fit(near, rate, penalty) for rate in REPORT_RATES])
    relative: Doubles = np.maximum(fits - fits.max(), _WORST_FIT)
    return relative


def _log_odds(chance: Doubles) -> Doubles:
    log_odds: Doubles = np.log(chance / (1 - chance + 1e-12))
    return log_odds


def estimate_report_rate(fits: Doubles, at_least: float) -> float:
    """The rate by which to divide the returned misroutes, to get the expected number of all."""
    possible = min(at_least, 1) <= REPORT_RATES
    posterior = np.exp(fits[possible] - fits[possible].max()) * _PRIOR[possible]
    return float(posterior.sum() / (posterior / REPORT_RATES[possible]).sum())
