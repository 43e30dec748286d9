"""Answers a stream's events when its own model cannot."""

from collections.abc import Sequence
from dataclasses import replace

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.rows import Row
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.guarded import Guarded
from icsl_stream.models.majority import MajorityModel
from icsl_stream.models.protocol import Answers, Context, Model, Queries


class Fallback:
    """A stream's model, with two others behind it for when it does not answer.

    The first is a built-in model that is fitted to the context alone, the second the trivial one.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._stand_in: tuple[Context, Model] | None = None

    def predict(
        self, context: Context, fresh: Sequence[Row], queries: Queries
    ) -> tuple[str, Answers]:
        """The name of the model that answered. If it is another, `failure` says why."""
        if self._stand_in and self._stand_in[0] is not context:
            self._stand_in = None
        try:
            answers = self._model.predict(context, fresh, queries)
        except ModelUnavailableError as error:
            name, answers = self._without_model(context, fresh, queries)
            return name, replace(answers, failure=str(error))
        return BuiltinModel.name if answers.failure else self._model.name, answers

    def forget(self) -> None:
        self._stand_in = None

    def _without_model(
        self, context: Context, fresh: Sequence[Row], queries: Queries
    ) -> tuple[str, Answers]:
        if self._stand_in is None:
            self._stand_in = context, Guarded(BuiltinModel)
            self._stand_in[1].refresh(context, [])
        try:
            return BuiltinModel.name, self._stand_in[1].predict(context, fresh, queries)
        except ModelUnavailableError:
            return MajorityModel.name, MajorityModel().predict(context, fresh, queries)
