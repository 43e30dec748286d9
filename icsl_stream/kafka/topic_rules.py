"""The rules by which a topic's configuration is judged safe, and the messages if it is not."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from icsl_stream.kafka.topics import Topics

# Kafka's usual choice: one broker can fail while two still take writes.
SAFE_REPLICAS = 3


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with a topic."""

    text: str
    fatal: bool = False  # state would be lost, or could not be written: no worker starts


def default_replicas(brokers: int) -> int:
    return min(SAFE_REPLICAS, brokers)


def default_in_sync(replicas: int) -> int:
    return max(1, replicas - 1)


def unequal_partitions(topics: Topics, ordered: int, changelog: int) -> str:
    return (
        f"{topics.ordered} and {topics.changelog} differ in partition count ({ordered} and "
        f"{changelog}): delete {topics.ordered}, or the changelog if that is new and empty, and "
        "run `icsl topics create`"
    )


def topic_problems(
    topics: Topics, name: str, config: Mapping[str, str], replicas: int, brokers: int
) -> Iterator[Problem]:
    """Yield what is unsafe about one topic. A key that the broker omits is taken to be safe."""

    def problem(key: str, remark: str, fatal: bool = False) -> Problem:
        return Problem(f"{name} has {key}={config[key]} {remark}", fatal)

    policy = {part.strip() for part in config.get("cleanup.policy", "delete").split(",")}
    for key, wanted in topics.declared[name].required.items():
        if key not in config:
            continue
        if key == "max.message.bytes":
            if int(config[key]) < int(wanted):
                yield problem(key, f"and needs at least {wanted}", fatal=True)
        elif config[key] != str(wanted):
            is_dormant = key.startswith("retention.") and "delete" not in policy
            yield problem(key, f"and needs {wanted}", fatal=not is_dormant)

    if name == topics.changelog and "delete" not in policy:
        yield problem("cleanup.policy", "and needs delete in it, or it cannot be trimmed")
    logs = (*topics.inputs, topics.predictions, topics.alerts, topics.dead_letters)
    if name in logs and "compact" in policy:
        yield problem("cleanup.policy", "and needs delete, or records that share a key are lost")
    is_merged = name in (topics.features, topics.labels, topics.commands)
    if is_merged and config.get("message.timestamp.type") == "LogAppendTime":
        remark = "and needs CreateTime, or events and labels are merged by their arrival"
        yield problem("message.timestamp.type", remark)

    if replicas < (enough := default_replicas(brokers)):
        yield Problem(
            f"{name} has a replication factor of {replicas} and needs {enough} on {brokers} brokers"
        )
    if "min.insync.replicas" in config:
        in_sync = int(config["min.insync.replicas"])
        if in_sync < (least := default_in_sync(min(replicas, SAFE_REPLICAS))):
            remark = f"and needs {least}, or one broker's failure can lose acknowledged writes"
            yield problem("min.insync.replicas", remark)
        elif in_sync > replicas:
            yield problem("min.insync.replicas", f"but a replication factor of {replicas}")
    if config.get("unclean.leader.election.enable", "").lower() == "true":
        remark = "and needs false, or a change of leader can lose acknowledged writes"
        yield problem("unclean.leader.election.enable", remark)
