"""A trained model: all that is needed to predict, and to emit its hardware again."""

import numpy as np

from casper_hw.arrays import Floats, Integers
from casper_hw.data.schema import Format, Schema
from casper_hw.fixed.evaluate import evaluate
from casper_hw.fixed.layout import Layout
from casper_hw.fixed.network import FixedNetwork
from casper_hw.network.twin import FloatTwin
from casper_hw.options import CoreOptions
from casper_hw.record import Record


class GrowthPoint(Record, frozen=True):
    """The errors (1 - score) at one size, as the network grew."""

    hidden_neurons: int
    train_error: float
    validation_error: float | None = None


class Model(Record, frozen=True, kw_only=True):
    """`output_formats` give each output neuron's port. A classifier's share one scale and offset.

    `tolerance` bounds the RMS gap to the twin, as `scoring.float_gap` measures it. `layout` is
    the room that training left for other weights, where they are to be loaded at run time.
    """

    schema: Schema
    network: FixedNetwork
    twin: FloatTwin
    output_formats: tuple[Format, ...]
    tolerance: float
    core: CoreOptions = CoreOptions()
    layout: Layout | None = None
    growth: tuple[GrowthPoint, ...] = ()
    connection_crossings: int = 0

    def outputs(self, codes: Integers) -> Floats:
        """The hardware's logits, or values in the user's units, for port codes (rows, ports)."""
        return self.decode(evaluate(self.network, codes))

    def decode(self, output_codes: Integers) -> Floats:
        scales = [port.scale for port in self.output_formats]
        offsets = [port.offset for port in self.output_formats]
        values: Floats = output_codes * np.array(scales, dtype=float) + offsets
        return values
