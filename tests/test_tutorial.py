import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from harness.processes import ROOT, free_port


def test_the_tutorial_leads_from_a_backtest_to_a_drift_alert(deployment, tmp_path):
    """All its commands but the one that starts Kafka, which the fixture has run."""
    blocks = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/start/tutorial.md").read_text(), re.DOTALL
    )
    port = str(free_port())
    (tmp_path / ".venv").symlink_to(Path(sys.prefix))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with subprocess.Popen(
        ["bash", "-ec", "".join(blocks).replace("6066", port)],
        cwd=tmp_path,
        env=os.environ | deployment.env | {"ICSL_WEB_PORT": port},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            assert shell.wait(240) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output = shell.stdout.read()

    plain, keen = map(float, re.findall(r"(?m)^macro F1 +([\d.]+)", output))
    assert keen > plain + 0.03
    *predictions, alert, rise = map(json.loads, re.findall(r'(?m)^\{"stream".*', output))
    assert [each["status"] for each in predictions] == ["ok"] * 3
    assert (alert["kind"], alert["state"]) == ("feature_drift", "firing")
    assert "amount" in alert["message"]
    assert 11_000 < int(alert["id"].removeprefix("t-")) < 11_500
    assert (rise["kind"], rise["state"]) == ("error_rise", "firing")
    assert abs(int(rise["figures"]["since_id"].removeprefix("t-")) - 11_000) < 32
    (genuine,) = rise["figures"]["classes"]
    assert genuine["recall_now"] < 0.85
    assert "Forgot t-8005." in output
