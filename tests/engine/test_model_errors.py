import numpy as np
import pytest

from harness.driver import Driver, assert_same_answers, prequential, threshold_task
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.builtin.predictor import Predictor
from icsl_stream.models.protocol import Answers
from tests.support.stored import memories

ROWS, LABELS = threshold_task(400)


def part(start, stop):
    rows, labels = ROWS[start:stop], LABELS[start:stop]
    return [r for name in ("sick", "well") for r in prequential(rows, labels, start, stream=name)]


def fail(*_):
    raise ZeroDivisionError("a bug")


def not_numbers(model, *arguments):
    answers = BuiltinModel.predict(model, *arguments)
    answers.probabilities *= np.nan
    return answers


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        *((name, fail) for name in ("predict", "refresh", "refresh_interval", "state", "restore")),
        ("predict", not_numbers),
        ("predict", lambda *_: Answers(np.ones((1, 9)), [])),
    ],
)
def test_a_failing_model_harms_no_other_stream_and_loses_no_row(monkeypatch, method, fault):
    class Sick(BuiltinModel):
        pass

    driver, calm = Driver(lambda name, _: Sick() if name == "sick" else BuiltinModel()), Driver()
    driver.run(*part(0, 120))
    with monkeypatch.context() as patch:
        patch.setattr(Sick, method, fault)
        driver.restart()
        during = driver.run(*part(120, 200)) + driver.run(*part(200, 220))
    driver.restart()
    after = driver.run(*part(220, 400))
    calm.run(*part(0, 400))

    assert {p.stream for p in during if p.status == "fallback"} == {"sick"}
    assert [(a.stream, a.kind) for a in driver.alerts] == [("sick", "model_unavailable")]
    assert {p.status for p in after[150:]} == {"ok"}
    assert len(driver.predictions) == 800
    assert memories(driver.store) == memories(calm.store)
    assert_same_answers(*([p for p in d.predictions if p.stream == "well"] for d in (driver, calm)))


def test_when_the_stand_in_fails_too_the_class_shares_answer(monkeypatch):
    driver = Driver()
    driver.run(*part(0, 120))
    monkeypatch.setattr(Predictor, "__call__", fail)
    prediction = driver.run(*part(120, 121))[0]
    assert (prediction.status, prediction.model) == ("fallback", "majority")
    assert prediction.probabilities["up"] == pytest.approx(LABELS[:120].count("up") / 120, abs=0.1)
    assert "ZeroDivisionError: a bug" in driver.alerts[0].message
