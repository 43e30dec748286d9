"""The join in Quix Streams, with its default settings. ICSL_MODEL is `majority` or `arf`.

The input is keyed by stream, so it needs no repartitioning, and each stream has its own `State`.
"""

import os
from collections import Counter, defaultdict

from quixstreams import Application, State
from river.forest import ARFClassifier

from benchmarks.service.peers.answers import Json, majority, prediction


class Majority:
    """A model that predicts each class at its share of the labels so far."""

    def predict(self, event: Json, state: State) -> Json:
        return majority(event, state.get("counts", {}))

    def learn(self, pair: Json, state: State) -> None:
        counts = state.get("counts", {})
        counts[pair["label"]] = counts.get(pair["label"], 0) + 1
        state.set("counts", counts)


class Forests:
    """They stay in RAM: unlike the worker, this peer does not pay to save what it learns."""

    def __init__(self) -> None:
        self._forests: dict[str, ARFClassifier] = defaultdict(lambda: ARFClassifier(seed=1))
        self._labels_seen: Counter[str] = Counter()

    def predict(self, event: Json, _: State) -> Json:
        probabilities = self._forests[event["stream"]].predict_proba_one(event["features"])
        return prediction(event, "arf", probabilities, self._labels_seen[event["stream"]])

    def learn(self, pair: Json, _: State) -> None:
        self._forests[pair["stream"]].learn_one(pair["features"], pair["label"])
        self._labels_seen[pair["stream"]] += 1


def serve(model: Majority | Forests, prefix: str) -> None:
    def join(record: Json, state: State) -> Json | None:
        answer = model.predict(record, state) if "features" in record else None
        if (partner := state.get(record["id"])) is None:
            state.set(record["id"], record)
        else:
            state.delete(record["id"])
            model.learn(record | partner, state)
        return answer

    app = Application(
        os.environ["ICSL_BROKERS"],
        consumer_group=f"{prefix}.workers",
        auto_offset_reset="earliest",
        state_dir=os.environ["ICSL_DATA_DIR"],
    )
    events = app.dataframe(app.topic(f"{prefix}.features"))
    labels = app.dataframe(app.topic(f"{prefix}.labels"))
    # `concat` merges the topics by timestamp.
    answers = events.concat(labels).apply(join, stateful=True).filter(bool)
    answers.to_topic(app.topic(f"{prefix}.predictions"), key=lambda answer: answer["id"])
    app.run()


if __name__ == "__main__":
    models = {"majority": Majority, "arf": Forests}
    serve(models[os.environ["ICSL_MODEL"]](), os.environ["ICSL_PREFIX"])
