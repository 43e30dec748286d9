from confluent_kafka.admin import ConfigResource

from tests.support.processes import error_of


def test_create_is_repeatable_and_check_finds_an_unsafe_change(deployment):
    assert deployment.icsl("topics", "create").count("created") == 8
    assert deployment.icsl("topics", "create").count("exists") == 8
    deployment.icsl("topics", "check")
    asked = ConfigResource("topic", deployment.topic("dead-letters"))
    config = deployment.admin.describe_configs([asked])[asked].result()
    assert int(config["retention.ms"].value) == 14 * 86_400_000

    deployment.configure("state-changelog", "retention.ms", 1000)
    for command in (["topics", "check"], ["worker"]):
        assert "retention.ms=1000 and needs -1" in error_of(*command, env=deployment.env)


def test_commands_name_a_missing_topic(deployment, tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n1,a\n")
    for command in (
        ["worker"],
        ["status"],
        ["tail", "alerts"],
        ["topics", "check"],
        ["replay", tmp_path / "rows.csv"],
    ):
        line = error_of(*command, env=deployment.env)
        assert f"no topic {deployment.prefix}" in line
        assert "icsl topics create" in line


def test_more_replicas_than_brokers_is_refused(deployment):
    assert "cannot create" in error_of("topics", "create", "--replicas", 3, env=deployment.env)
