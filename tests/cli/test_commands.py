import json
import socket

import pytest

from harness.checkpoint import save_random_sequence_checkpoint
from harness.driver import real_stream
from harness.processes import error_of, icsl

COMMANDS = ["demo", "evaluate", "topics", "worker", "model-worker", "replay", "tail", "status"]


@pytest.fixture
def rows(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("serial,x,label\n" + "".join(f"n{n},{n % 2},{n % 2}\n" for n in range(200)))
    return path


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    assert icsl(command, "--help").stdout.startswith(f"Usage: icsl {command}")


def test_the_demo_shows_accuracy_speed_and_an_alert():
    done = icsl("demo", "--limit", 8000)
    assert "ALERT error_rise at event 60" in done.stderr
    assert "events/CPU s" in done.stderr
    assert "predictions  8,000" in done.stdout


@pytest.mark.parametrize("delay", [0, 100])
def test_the_demo_agrees_with_evaluate(delay):
    arguments = real_stream("elec"), "--limit", 8000, "--delay", delay, "--json"
    demo, backtest = (
        json.loads(icsl(command, *arguments).stdout) for command in ("demo", "evaluate")
    )
    assert (
        demo["events"]
        == demo["predictions"]
        == backtest["events"]
        == backtest["predictions"]
        == 8000
    )
    assert demo["accuracy"] == pytest.approx(backtest["accuracy"], abs=0.005)
    assert min(demo["events_per_cpu_second"], backtest["events_per_cpu_second"]) > 0


def test_the_demo_runs_a_network_in_a_model_worker_of_its_own(rows, tmp_path):
    weights = save_random_sequence_checkpoint(tmp_path, "neox")
    done = icsl("demo", rows, "--model", "sequence", "--checkpoint", weights, "--json")
    result = json.loads(done.stdout)
    assert (result["predictions"], result["fallbacks"]) == (200, 0)


def test_evaluate_runs_tabpfn_in_its_own_process(rows, checkpoint):
    result = json.loads(
        icsl("evaluate", rows, "--model", "tabpfn", "--checkpoint", checkpoint, "--json").stdout
    )
    assert (result["predictions"], result["fallbacks"]) == (200, 0)


@pytest.mark.parametrize("command", ["evaluate", "demo"])
def test_a_label_column_of_unique_values_is_refused(rows, command):
    assert "limit of 100 classes" in error_of(command, rows, "--label", "serial", "--json")


@pytest.mark.parametrize("command", ["evaluate", "demo", "replay"])
def test_a_missing_file_or_column_is_named(rows, command):
    assert "No such file" in error_of(command, rows.with_name("other.csv"))
    assert "no column 'y' among 'serial', 'x', 'label'" in error_of(command, rows, "--label", "y")


def test_bad_flags_and_settings_are_named(rows):
    assert "--delay" in error_of("evaluate", rows, "--delay", -1)
    assert "model: expected one of" in error_of("evaluate", rows, "--model", "gpt")
    assert "--colour" in error_of("worker", "--colour")
    assert "bad setting web_port" in error_of("worker", env={"ICSL_WEB_PORT": "http"})


@pytest.mark.parametrize("command", ["worker", "status"])
def test_no_broker(command, closed_port):
    address = f"127.0.0.1:{closed_port}"
    assert f"no Kafka broker answers at {address}" in error_of(command, "--brokers", address)


def test_weights_that_cannot_be_had_say_what_to_do(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    line = error_of("model-worker", env=offline)
    assert "Prior-Labs/TabPFN-v2-clf" in line
    assert "--checkpoint FILE" in line
    assert "no checkpoint at" in error_of("model-worker", "--checkpoint", tmp_path / "none.ckpt")


@pytest.mark.usefixtures("registered")
def test_a_registered_model_runs_alone_or_in_a_blend(rows):
    for model in ("neighbours", "blend"):
        arguments = "evaluate", rows, "--model", model, "--refresh", 20, "--json"
        result = json.loads(icsl(*arguments, env={"ICSL_BLEND_WITH": "neighbours"}).stdout)
        assert (result["fallbacks"], result["predictions"]) == (0, result["events"])
        assert result["accuracy"] > 0.8
    assert "majority, broken, neighbours" in error_of("evaluate", rows, "--model", "nighbours")
    assert "cannot load the model broken: Module" in error_of("evaluate", rows, "--model", "broken")
