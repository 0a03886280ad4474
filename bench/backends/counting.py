"""Counts a workload's multiply-adds as a textbook would: with zeros and padding, and no tricks."""

from typing import NamedTuple

from backends import DENSE_STDDEV, Layer, Layers
from workloads import Workload


class Value(NamedTuple):
    pixels: int = 1
    # Whether it depends on a weight, so that training needs its gradient.
    learned: bool = False


def unchanged(x: Value) -> Value:
    return x


class CountingLayers(Layers):
    def __init__(self, training: bool) -> None:
        super().__init__(training)
        self.per_example = 0

    def product(self, x: Value, weights: int, uses: int) -> Value:
        gradients = 1 + x.learned if self.training else 0
        self.per_example += weights * uses * (1 + gradients)
        return Value(uses, learned=True)

    def dense(self, inputs: int, units: int, stddev: float = DENSE_STDDEV) -> Layer:
        return lambda x: self.product(x, inputs * units, 1)

    def conv(
        self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = True
    ) -> Layer:
        return lambda x: self.product(x, size * size * inputs * outputs, x.pixels // stride**2)

    def lstm(self, steps: int, inputs: int, units: int) -> Layer:
        def apply(x: Value) -> Value:
            self.product(x, inputs * 4 * units, steps)
            return self.product(Value(learned=True), units * 4 * units, steps)

        return apply

    def add(self, left: Layer, right: Layer) -> Layer:
        return lambda x: max(left(x), right(x))

    def image(self, height: int, width: int, channels: int) -> Layer:
        return lambda x: Value(height * width, x.learned)

    def max_pool(self) -> Layer:
        return lambda x: Value(x.pixels // 4, x.learned)

    def flatten(self) -> Layer:
        return unchanged

    image_mean = relu = sigmoid = flatten

    def training_dropout(self, keep: float) -> Layer:
        return unchanged

    def batch_norm(self, channels: int) -> Layer:
        return unchanged


def multiply_adds(workload: Workload) -> int:
    net = CountingLayers(training=workload.optimizer is not None)
    workload.model(net)(Value())
    return net.per_example * workload.batch
