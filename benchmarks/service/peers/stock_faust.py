"""The join as a per-message Faust agent on RocksDB tables, with Faust's default settings.

The input is keyed by stream, so it needs no repartitioning. Run with the argument `worker`.
"""

import os

import faust

from benchmarks.service.peers.answers import Json, majority

PREFIX = os.environ["ICSL_PREFIX"]

app = faust.App(
    f"{PREFIX}.workers",
    broker=[f"kafka://{broker}" for broker in os.environ["ICSL_BROKERS"].split(",")],
    store="rocksdb://",
    datadir=os.environ["ICSL_DATA_DIR"],
    topic_partitions=int(os.environ["ICSL_PARTITIONS"]),
    web_enabled=False,
)
inputs = app.topic(f"{PREFIX}.features", f"{PREFIX}.labels")
predictions = app.topic(f"{PREFIX}.predictions", key_serializer="raw")
waiting = app.Table("waiting")
counts = app.Table("counts", default=dict)


@app.agent(inputs)
async def join(records: faust.StreamT[Json]) -> None:
    async for record in records:
        stream = record["stream"]
        if "features" in record:
            await predictions.send(key=record["id"], value=majority(record, counts[stream]))
        # Faust reads the topics in turns, so either half of a pair can be the one to wait.
        key = f"{stream}/{record['id']}"
        if (partner := waiting.get(key)) is None:
            waiting[key] = record
        else:
            del waiting[key]
            label = (record | partner)["label"]
            seen = counts[stream]
            counts[stream] = seen | {label: seen.get(label, 0) + 1}


if __name__ == "__main__":
    app.main()
