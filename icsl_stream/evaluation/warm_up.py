"""Gets the one-time costs of the built-in model over with, before anything waits or is timed."""

from functools import cache

from icsl_stream.engine.ensemble_stage import REFIT_LABELS
from icsl_stream.engine.history_stage import FIRST_SURVEY_END
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.settings import checked_settings

EVENTS = FIRST_SURVEY_END + 2 * REFIT_LABELS[0] + 10  # up to the first stack that has trees


@cache
def warm_up(events: int = EVENTS) -> None:
    """Run a made-up stream, which compiles or loads every compiled loop and imports LightGBM.

    With fewer `events`, it loads only what a stream of that length needs.
    """
    transaction = StateTransaction(MemoryStore())
    pipeline = StreamPipeline(transaction, "", checked_settings({}), BuiltinModel())
    for number in range(min(events, EVENTS)):
        event = pipeline.predict(number, {"key": f"k{number % 40}", "amount": number % 7 / 2})
        pipeline.learn(number, event, number % 7 > 4)
    pipeline.correct(number, event, "corrected")
