import json
import re
import subprocess

from harness.processes import ROOT
from tests.support.browser import program

FOLDER = ROOT / "ops/prometheus"


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid_and_pass_their_tests():
    promtool("check", "config", FOLDER / "prometheus.yml")
    promtool("test", "rules", FOLDER / "alerts.test.yml")


def test_each_rule_is_seen_to_fire_and_has_an_entry_in_the_runbook():
    def names(pattern, path):
        return set(re.findall(pattern + r"(Icsl\w+)", path.read_text()))

    rules = names("alert: ", FOLDER / "alerts.yml")
    assert (
        rules
        == names("", FOLDER / "alerts.test.yml")
        == names("## ", ROOT / "docs/operations/runbook.md")
    )
    assert rules


def test_the_dashboards_queries_parse(tmp_path):
    panels = json.loads((ROOT / "ops/grafana/dashboards/icsl.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"query_{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    assert rules
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")
