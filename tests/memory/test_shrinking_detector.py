import numpy as np
import pytest

from icsl_stream.memory.shrinking import MAX_ERRORS, ErrorRiseDetector


def errors(*stretches, seed=0):
    rates = np.concatenate([np.broadcast_to(rate, count) for rate, count in stretches])
    return (np.random.default_rng(seed).random(len(rates)) < rates).tolist()


def rises(wrongs, detector=None):
    detector = detector or ErrorRiseDetector()
    return [(at, rise) for at, wrong in enumerate(wrongs) if (rise := detector.add(wrong))]


@pytest.mark.parametrize("seed", range(5))
def test_a_rise_is_reported_once_soon_and_with_its_figures(seed):
    ((at, rise),) = rises(errors((0.1, 3000), (0.4, 3000), seed=seed))
    assert 3000 < at < 3200
    assert rise.error_before == pytest.approx(0.1, abs=0.02)
    assert rise.error_now == pytest.approx(0.4, abs=0.15)


@pytest.mark.parametrize("rate", [0, 0.002, 0.1, 0.5])
def test_a_steady_error_raises_at_most_one_alert_in_100_000_labels(rate):
    assert len(rises(errors((rate, 500_000)))) <= (5 if rate > 0.01 else 0)


@pytest.mark.parametrize("seed", range(5))
def test_a_falling_error_is_not_reported(seed):
    assert rises(errors((0.4, 3000), (0.05, 3000), seed=seed)) == []
    assert rises(errors((np.linspace(0.5, 0.01, 20_000), 20_000), seed=seed)) == []


@pytest.mark.parametrize("cut", [0, 7, 8, MAX_ERRORS - 1, MAX_ERRORS + 1001])
def test_a_restored_detector_goes_on_as_the_original(cut):
    wrongs, original = errors((0.1, 12_000), (0.3, 1000)), ErrorRiseDetector()
    rises(wrongs[:cut], original)
    restored = ErrorRiseDetector(original.state())
    assert rises(wrongs[cut:], restored) == rises(wrongs[cut:], original) != []
    assert len(original.state()) <= MAX_ERRORS // 8 + 1
