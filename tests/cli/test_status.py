"""The tables of `icsl status`."""

from icsl_stream.cli.status import print_status
from tests.support.published import NOW_MS, score, score_of_the_first_release


def test_status_keeps_users_text_from_steering_the_terminal(capsys):
    alert = {"stream": "s", "kind": "new_class", "time_ms": NOW_MS, "message": "\x1b[2J\n"}
    streams = {"old": score_of_the_first_release(), "s": score() | {"warming_up": 7}}
    print_status({"workers": 0, "lag": 0, "members": [], "alerts": [alert], "streams": streams})
    text = capsys.readouterr().out
    assert "new_class in s: \\x1b[2J\\n" in text
    assert text.splitlines()[-1].split() == [
        "s",
        "1",
        "0",
        "1",
        "-",
        "50.00%",
        "50.00%",
        "50.00%",
        "-",
        "7",
    ]
