"""Confidences and thresholds from a test, before any feedback."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from classifier.routing import curve
from classifier.routing.calibration import Calibration


def answers(count, seed, offsets=(0,)):
    """Those of a model that is twice as sure as it should be. Each label has its own offset."""
    random = np.random.default_rng(seed)
    certainty, columns = random.normal(3, 4, count), random.integers(len(offsets), size=count)
    right = random.random(count) < expit(certainty / 2 + np.array(offsets)[columns])
    return certainty, columns, right


def routed(calibration, certainty, columns):
    return calibration.confidence(certainty, columns) >= calibration.thresholds(columns)


@pytest.mark.parametrize("promised", [0.85, 0.9, 0.97])
def test_confidence_and_precision_hold_on_new_tickets(promised):
    calibration = Calibration(promised)
    calibration.add(*answers(20_000, 0))
    certainty = np.linspace(-4, 10, 15)
    confidence = calibration.confidence(certainty, np.zeros(15, int))
    np.testing.assert_allclose(confidence, expit(certainty / 2), atol=0.02)
    *new, right = answers(50_000, 9)
    assert promised - 0.005 <= right[routed(calibration, *new)].mean() <= promised + 0.03


@pytest.mark.parametrize(("count", "share_right"), [(0, 1), (5, 1), (2000, 0.6)])
def test_nothing_is_routed_without_proof(count, share_right):
    calibration = Calibration(0.9)
    right = np.arange(count) < share_right * count
    calibration.add(np.full(count, 8.0), np.zeros(count, int), right)
    assert calibration.threshold == np.inf


def test_a_weak_label_does_not_hide_behind_the_strong_ones():
    calibration, offsets = Calibration(0.9), (2, 2, 2, -1.5)
    calibration.add(*answers(20_000, 0, offsets))
    certainty, columns, right = answers(50_000, 9, offsets)
    weak = routed(calibration, certainty, columns) & (columns == 3)
    assert weak.sum() > 200
    assert right[weak].mean() > 0.84


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), report_rate=st.sampled_from([1, 0.5, 0.1]))
def test_the_curve_is_the_one_that_scipy_finds(seed, report_rate):
    certainty, rows, right = answers(300, seed, offsets=(0, 1, -1))
    was_routed = certainty > 2
    reported = np.random.default_rng(seed).random(300) < np.where(was_routed, report_rate, 1)
    errors = (~right & reported).astype(float)

    def loss(point):
        slope, shift, bend, *offsets = point
        bent = bend * np.maximum(certainty - curve.BEND_AT, 0)
        wrong = expit(-(slope * certainty + shift + bent + np.array([0, *offsets])[rows]))
        wrong *= np.where(was_routed, report_rate, 1)
        prior = curve.LINE_PENALTIES @ (point[:3] - curve.LINE_MEANS) ** 2
        prior += curve.OFFSET_PENALTY * np.square(offsets).sum()
        return prior / 2 - np.log(np.where(errors, wrong, 1 - wrong)).sum()

    ours, theirs = curve.Curve.identity(3), minimize(loss, [0.5, 0, 0, 0, 0])
    samples = curve.Samples(rows, certainty, np.ones(300), errors, was_routed)
    assert ours.fit(samples, report_rate, tolerance=1e-7) == pytest.approx(-theirs.fun)
    np.testing.assert_allclose([*ours.line, *ours.offsets[1:]], theirs.x, atol=1e-3)


def test_arrays_that_do_not_fit_together_are_refused():
    calibration = Calibration(0.9)
    calibration.add(*answers(100, 0, (0, 0)))
    arrays = calibration.to_arrays()
    with pytest.raises(ValueError, match="wrong shape"):
        Calibration.from_arrays(0.9, arrays | {"records": arrays["records"][:, :1]})
