"""What the built-in model fits to its memory from time to time, and when."""

import numpy as np
from msgspec import Struct, structs

from icsl_stream.memory.sampling import spread_sample
from icsl_stream.models.builtin.geometry import relevance, strongest
from icsl_stream.models.builtin.inputs import Inputs
from icsl_stream.models.builtin.metric import Metric, Sensitivity
from icsl_stream.models.builtin.scaling import Scaling
from icsl_stream.models.builtin.slow import SlowReadout
from icsl_stream.models.builtin.tallies import Smoothing, telling_columns
from icsl_stream.models.protocol import Context

SAMPLE_ROWS = 1200
MAX_INPUTS = 640
MAX_PLACING_INPUTS = 128


class Survey(Struct):
    inputs: Inputs
    placing: np.ndarray  # the inputs that count in distances between rows
    slow: SlowReadout
    smoothing: Smoothing

    @classmethod
    def of(cls, context: Context, sensitivity: Sensitivity) -> "Survey":
        inputs = Inputs.choose(context)
        sample = context.rows[spread_sample(np.arange(len(context.rows)), SAMPLE_ROWS)]
        values = inputs(sample.x)
        scaling = Scaling.fit(values, values[:0])
        known = np.array([sensitivity.get(source, 0.3) for source in inputs.sources().tolist()])
        importance = relevance(scaling(values), sample.y) ** 0.4 * (known + 0.01) ** 0.4
        kept = strongest(importance, MAX_INPUTS)
        inputs, importance = inputs.only(kept), importance[kept]
        slow = SlowReadout.fit(context, inputs, scaling.only(kept), importance)
        placing = strongest(importance, MAX_PLACING_INPUTS)
        return cls(inputs, placing, slow, telling_columns(context))

    def placing_inputs(self) -> Inputs:
        return self.inputs.only(self.placing)

    def among(self, classes: int) -> "Survey":
        return structs.replace(self, slow=self.slow.among(classes))


LONGEST_INTERVAL = 288
LONGEST_SURVEY_INTERVAL = 6 * LONGEST_INTERVAL
AFTER_NEW_CLASS = 48  # labels until the metric is fitted again


def interval(revision: int) -> int:
    """Short while the memory is small."""
    return min(LONGEST_INTERVAL, revision // 2 + 1)


class Fits(Struct):
    """Times are revisions: counts of labels and corrections."""

    survey: Survey
    metric: Metric
    sensitivity: Sensitivity
    metric_due: int
    survey_due: int
    classes: int
    new_class_at: int

    @classmethod
    def of(cls, context: Context, old: "Fits | None", known: Sensitivity) -> "Fits":
        now, classes = context.revision, len(context.class_names)
        sensitivity, new_class_at = (old.sensitivity, old.new_class_at) if old else (known, now)
        metric_due, survey_due = (old.metric_due, old.survey_due) if old else (now, now)
        if old and classes > old.classes:
            # Features that told the old classes nothing may be what sets a new one apart.
            sensitivity = {source: 0.7 * value + 0.3 for source, value in sensitivity.items()}
            new_class_at, metric_due = now, min(metric_due, now + AFTER_NEW_CLASS)
            survey_due = min(survey_due, now + LONGEST_INTERVAL)

        keeps_metric = now < metric_due
        if old and (
            keeps_metric or (now < survey_due and not old.survey.inputs.miss_much(context))
        ):
            survey = old.survey.among(classes)
        else:
            survey = Survey.of(context, sensitivity)
            survey_due = now + min(LONGEST_SURVEY_INTERVAL, now // 2)
        if old and keeps_metric:
            metric = old.metric
        else:
            metric = Metric.fit(context, survey.placing_inputs(), sensitivity)
            metric_due = now + min(interval(now), 2 * (now - new_class_at) + AFTER_NEW_CLASS)
        return cls(survey, metric, sensitivity, metric_due, survey_due, classes, new_class_at)
