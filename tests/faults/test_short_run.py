import shutil
import sys

import pytest

from tests.faults.kinds import WEIGHTS
from tests.faults.run import Plan, run


# Where CI is set, other tests fail for want of a broker, so this one cannot skip unnoticed.
@pytest.mark.skipif(
    sys.platform != "linux" or not (shutil.which("java") and shutil.which("mvn")),
    reason="the harness needs Linux, Java 17 and Maven",
)
@pytest.mark.timeout(900)
def test_the_promise_holds_through_each_kind_of_fault(tmp_path):
    report = run(Plan(faults=len(WEIGHTS), events=20_000, workers=3, burst=8, seed=0), tmp_path)
    assert report.failures == []
    assert report.faults == {fault.__name__: 1 for fault in WEIGHTS}
