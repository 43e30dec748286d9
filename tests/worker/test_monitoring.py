"""The metrics, the probes and the page of a running deployment."""

import json
import re
import signal
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from harness.deployment import Deployment
from harness.driver import event, prequential, threshold_task
from harness.processes import ROOT, Processes, free_port, wait_for
from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.internal.envelope import FORMAT_VERSION, Envelope, StreamRecords
from icsl_stream.kafka.publisher import Message, Publisher
from icsl_stream.kafka.status.lag import read_lag
from icsl_stream.messages.binary import pack
from icsl_stream.settings import Settings
from icsl_stream.worker.consumer_loop import Assignment
from icsl_stream.worker.processing.loop import ProcessingLoop
from tests.support.browser import browser, program

MARKUP = '"><img src=x>\\{{7*7}}</title></svg>'
SECRET = "4111-1111-1111-1111"
SMALL_STREAMS = 40


def start_worker(deployment, disk):
    port = free_port()
    process = deployment.worker("--web-port", port, "--log-format", "json", disk=disk)
    return process, f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def site(brokers, tmp_path_factory):
    """The stream `MARKUP` has just had its classes swapped, and has 7 events without a label."""
    folder = tmp_path_factory.mktemp("site")
    with closing(Processes(folder)) as processes:
        deployment = Deployment(brokers, processes, folder).create(2)
        deployment.env["ICSL_METRICS_STREAMS"] = "3"
        rows, truth = threshold_task(1000)
        labels = [MARKUP if (y == "up") == (n < 850) else "down" for n, y in enumerate(truth)]
        deployment.send(
            prequential(rows, labels, stream=MARKUP)
            + [event(f"open-{n}", rows[n], stream=MARKUP) for n in range(7)]
            + [("features", json.dumps({"features": {"card": SECRET}}))]
        )
        worker, url = start_worker(deployment, "first")
        deployment.settle()
        deployment.send([event(0, rows[0], stream=f"small-{n}") for n in range(SMALL_STREAMS)])
        deployment.settle()
        yield SimpleNamespace(deployment=deployment, worker=worker, url=url)


def get(url, **options):
    return urllib3.request("GET", url, timeout=30, retries=False, **options)


def scrape(url):
    text = get(f"{url}/metrics").data.decode()
    families = text_string_to_metric_families(text)
    samples = [sample for family in families for sample in family.samples]
    return text, {
        (s.name, *(value for _, value in sorted(s.labels.items()))): s.value for s in samples
    }


def test_metrics_agree_with_the_topics_and_name_only_a_few_streams(site):
    text, found = wait_for(
        lambda: (got := scrape(site.url))[1].get(("icsl_unrouted",)) == 0 and got
    )
    score = site.deployment.status()["streams"][MARKUP]
    assert sum(v for key, v in found.items() if key[0] == "icsl_predictions_total") == 1047
    for key, value in {
        ("icsl_labels_learned_total",): 1000,
        ("icsl_dead_letters_total",): 1,
        ("icsl_alerts_total", "error_rise", "firing"): 1,
        ("icsl_alerts_total", "input_lost", "firing"): 0,
        ("icsl_streams",): 1 + SMALL_STREAMS,
        ("icsl_pending",): 7 + SMALL_STREAMS,
        ("icsl_partitions",): 2,
        ("icsl_stream_accuracy", MARKUP): score["rolling"]["accuracy"],
        ("icsl_class_recall", MARKUP, MARKUP): score["rolling"]["classes"][MARKUP]["recall"],
    }.items():
        assert found[key] == value, key
    assert sum(key[0] == "icsl_stream_events" for key in found) == 3
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_the_dashboard_and_the_rules_ask_only_for_what_a_worker_exports(site):
    text, found = scrape(site.url)
    exported = {key[0] for key in found} | set(re.findall(r"# TYPE (\w+) gauge", text))
    values = {value for key in found for value in key[1:]}
    for path in ("grafana/dashboards/icsl.json", "prometheus/alerts.yml"):
        source = (ROOT / "ops" / path).read_text()
        asked = set(re.findall(r"(?<!:)\b(?:icsl|process)_\w+", source))
        assert len(asked) > 10
        assert asked <= exported
        for choice in re.findall(r'\b(?:kind|state|status)=~?\\?"([\w|]+)', source):
            assert set(choice.split("|")) <= values


def test_the_probes_answer_under_any_name_and_all_else_refuses_a_strange_one(site):
    strange = {"Host": "rebound.example"}
    for path in ("/health", "/ready", "/live"):
        assert get(site.url + path, headers=strange).json() == {"status": "ok"}
    for path in ("/", "/metrics"):
        assert get(site.url + path, headers=strange).status == 403
        assert get(site.url + path, headers={"Host": "localhost:1"}).status == 200
        assert urllib3.request("POST", site.url + path).status == 405


def test_the_page_in_a_browser_keeps_text_as_text_and_refreshes_itself(site, tmp_path):
    with browser(tmp_path) as tab:
        tab.open(site.url)
        wait_for(lambda: tab.text("#stream h2 .name") == MARKUP)
        assert "error_rise" in tab.text("#alerts")
        assert MARKUP in tab.text("#classes")
        assert "'id' is missing" in tab.text("#letters")
        assert SECRET not in tab.value("document.documentElement.outerHTML")
        assert tab.value("document.images.length") == 0
        box = "document.querySelector('#chart {}').getBoundingClientRect()".format
        left, width = (tab.value(f"{box('.model')}.{side}") for side in ("left", "width"))
        assert width > 500
        began = min(alert["figures"]["since_id"] for alert in site.deployment.read_json("alerts"))
        marked = (tab.value(box(".mark.firing path") + ".left") - left) / width
        # The first point is at 200 labels, since the first 100 are of the warm-up.
        assert marked == pytest.approx((began - 200) / 800, abs=0.02)

        tab.value("document.querySelector('#streams nav a').click()")
        wait_for(lambda: "Page 2 of 3" in tab.text("#streams nav"))
        wait_for(lambda: tab.value("document.readyState") == "complete")
        tab.value("window.kept = true; document.forms[0].find.value = 'small-39'")
        stamp = tab.text("#stamp")
        wait_for(lambda: tab.text("#stamp") != stamp)
        assert tab.value("window.kept && document.forms[0].find.value") == "small-39"
        tab.value("document.forms[0].requestSubmit()")
        wait_for(lambda: tab.text("#stream h2 .name") == "small-39")

        tab.open(site.url)
        for pixels in (1280, 390):
            size = {"width": pixels, "height": 900, "deviceScaleFactor": 1, "mobile": False}
            tab.call("Emulation.setDeviceMetricsOverride", **size)
            assert tab.value("document.documentElement.scrollWidth") <= pixels
        assert tab.seen("Log.entryAdded", "Runtime.exceptionThrown") == []
        urls = [each["request"]["url"] for each in tab.seen("Network.requestWillBeSent")]
        assert all(url.startswith((site.url, "data:")) for url in urls)

        script = "Object.assign(document.createElement('script'), {text: 'ran = 1'})"
        assert tab.value(f"document.head.appendChild({script}).isConnected")
        assert tab.value("typeof ran") == "undefined"
        tab.call("Network.setBlockedURLs", urls=["*"])
        wait_for(lambda: tab.value("!document.getElementById('lost').hidden"))


def test_a_second_worker_shows_the_same_and_a_crash_leaves_a_traceback(site):
    def chart(url):
        page = get(url).data.decode()
        return "notice" not in page.partition("<main")[2] and re.findall('points="[^"]+"', page)

    deployment = site.deployment
    before = wait_for(lambda: chart(site.url))
    second, url = start_worker(deployment, "second")
    wait_for(lambda: [len(m["partitions"]) for m in deployment.status()["members"]] == [1, 1])
    assert wait_for(lambda: chart(url)) == before

    members = json.loads(deployment.icsl("status", "--json"))["members"]
    assert {m["name"].rpartition("-")[2] for m in members} == {
        str(site.worker.pid),
        str(second.pid),
    }
    assert sorted((m["partitions"], m["routes"]) for m in members) == [([0], True), ([1], False)]
    text = deployment.icsl("status")
    assert all(member["name"] in text for member in members)
    assert f"error_rise in {MARKUP}: The error rate rose" in text

    logged = [json.loads(line) for line in second.log.splitlines()]
    assert all(set(line) == {"time", "level", "logger", "message"} for line in logged)
    second.send_signal(signal.SIGSEGV)
    assert second.wait() == -signal.SIGSEGV
    assert re.search(r"Segmentation fault.*consumer_loop\.py", second.log, re.DOTALL)
    wait_for(lambda: scrape(site.url)[1]["icsl_streams",] == 1 + SMALL_STREAMS)


def test_each_batch_of_a_recovery_is_a_sign_of_life(site, tmp_path):
    deployment = site.deployment
    beats = []
    names = {"brokers": deployment.env["ICSL_BROKERS"], "prefix": deployment.prefix}
    cluster = Cluster(Settings(**names, data_dir=tmp_path))
    batches = len(deployment.read("state-changelog"))

    def refuse(_):
        raise RetriableError("the site's worker still owns the partitions")

    with closing(ProcessingLoop(cluster)) as loop:
        loop.heartbeat.beat = lambda: beats.append(1)
        assignment = Assignment(cluster.partitions(cluster.topics.ordered), None)
        with pytest.raises(RetriableError, match="still owns"):
            loop.prepare(assignment, SimpleNamespace(send=list, append=refuse))
    assert len(beats) >= batches > 1


def test_a_large_lag_is_estimated_from_its_start(deployment):
    settings = Settings(brokers=deployment.env["ICSL_BROKERS"], prefix=deployment.create(2).prefix)
    envelope = pack(Envelope(FORMAT_VERSION, [StreamRecords("s", 50, bytes(1000))]))
    Publisher(settings).send(
        Message(deployment.topic("ordered"), None, envelope, partition=int(n >= 30))
        for n in range(40)
    )
    exact = read_lag(Cluster(settings))
    rough = read_lag(Cluster(settings), max_bytes=5000)
    assert (exact.is_exact, rough.is_exact) == (True, False)
    assert exact.by_partition == rough.by_partition == {0: 1500, 1: 500}
