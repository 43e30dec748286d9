"""Input that is deleted before it is read raises an alert, and work goes on."""

from confluent_kafka import TopicPartition

from harness.driver import event
from harness.processes import wait_for


def events(first, end):
    return [event(id, {"a": id}) for id in range(first, end)]


def delete_before(deployment, name, offset):
    (answer,) = deployment.admin.delete_records(
        [TopicPartition(deployment.topic(name), 0, offset)]
    ).values()
    assert answer.result().low_watermark == offset


def reported_loss(deployment, name):
    """The first and last offset that the one alert names."""
    alert, *repeats = wait_for(lambda: deployment.read_json("alerts"))
    figures = alert["figures"]
    assert all(repeat["figures"] == figures for repeat in repeats)
    assert (alert["kind"], alert["stream"], alert["id"]) == ("input_lost", None, None)
    assert (figures["topic"], figures["partition"]) == (deployment.topic(name), 0)
    return figures["first_offset"], figures["last_offset"]


def ordered_offset(deployment, id):
    holding = (m for m in deployment.read("ordered") if b'"id": %d,' % id in m.value())
    return next((message.offset() for message in holding), None)


def predicted_ids(deployment):
    return sorted(id for _, id in deployment.predictions())


def test_deleted_events_raise_an_alert_and_work_goes_on(deployment):
    worker = deployment.create(partitions=1).worker()
    deployment.send(events(0, 10))
    deployment.settle()
    worker.stop()
    deployment.send(events(10, 30))
    delete_before(deployment, "features", 25)

    deployment.worker()
    assert reported_loss(deployment, "features") == (10, 24)
    deployment.send(events(30, 40))
    deployment.settle()
    assert predicted_ids(deployment) == [*range(10), *range(25, 40)]


def test_deleted_ordered_records_raise_an_alert_and_work_goes_on(deployment):
    worker = deployment.create(partitions=1).worker()
    deployment.send(events(0, 10))
    deployment.settle()
    # With its changelog refusing writes, a worker routes records and cannot finish them.
    usual = deployment.setting("state-changelog", "max.message.bytes")
    deployment.configure("state-changelog", "max.message.bytes", 1)
    deployment.send(events(10, 20))
    wait_for(lambda: ordered_offset(deployment, 10))
    worker.stop()
    last_read = ordered_offset(deployment, 9)
    first_unread = ordered_offset(deployment, 10)
    delete_before(deployment, "ordered", first_unread + 1)
    deployment.configure("state-changelog", "max.message.bytes", usual)

    deployment.worker()
    first, last = reported_loss(deployment, "ordered")
    assert last_read < first <= last == first_unread  # a tick may lie between the two
    deployment.send(events(20, 30))
    deployment.settle()
    assert set(predicted_ids(deployment)) >= {*range(10), *range(20, 30)}
