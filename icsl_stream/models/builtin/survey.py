"""A rare look at the whole memory: which inputs to make, and the fits that need many rows."""

import numpy as np
from msgspec import Struct, structs

from icsl_stream.memory.samples import spaced
from icsl_stream.models.builtin.geometry import relevance, strongest
from icsl_stream.models.builtin.inputs import Inputs
from icsl_stream.models.builtin.metric import Sensitivity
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
        sample = context.rows[spaced(np.arange(len(context.rows)), SAMPLE_ROWS)]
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

    def placing_values(self, values: np.ndarray) -> np.ndarray:
        return values if len(self.placing) == len(self.inputs) else values[:, self.placing]

    def among(self, classes: int) -> "Survey":
        return structs.replace(self, slow=self.slow.among(classes))
