"""Cases for op_bench.py whose shapes, axes and dtypes are drawn at random."""

import math
import random
from typing import Any, Callable, Dict, List, Tuple

import tensorflow.compat.v1 as tf

from op_inputs import Case, Cases, raw

ROUNDS = 30
SIZES = (1, 2, 3, 4, 5, 7, 8, 10, 12, 16, 17, 24, 28, 32, 33, 50, 64, 100, 128, 256, 300, 1000)
BATCHES = (1, 1, 2, 4, 8, 20, 64)
SIDES = (7, 9, 14, 28, 31, 56, 100, 200)
DTYPES = ("float32",) * 5 + ("float64", "float64", "int32", "int64")

ALONG_AXIS: Dict[str, Callable[[Any, int], Any]] = {
    "Sum": tf.reduce_sum,
    "Mean": tf.reduce_mean,
    "Max": tf.reduce_max,
    "ArgMax": tf.argmax,
    "Cumsum": tf.cumsum,
    "ConcatV2": lambda x, axis: tf.concat([x, x], axis),
    "ReverseV2": lambda x, axis: tf.reverse(x, [axis]),
    "StridedSlice": lambda x, axis: x[(slice(None),) * axis + (slice(0, None, 2),)],
    "Pad": lambda x, axis: tf.pad(x, [[int(i == axis)] * 2 for i in range(len(x.shape))]),
    "Tile": lambda x, axis: tf.tile(x, [1 + (i == axis) for i in range(len(x.shape))]),
}

Named = Tuple[str, Case]


class Draws(random.Random):
    def shape(self) -> List[int]:
        """Of about a million elements. Sizes of 1 would make some ops do nothing."""
        while True:
            shape = self.choices(SIZES[1:], k=self.randint(2, 5))
            if 3e5 < math.prod(shape) < 1.5e6:
                return shape

    def broadcast(self) -> Named:
        op = self.choice(["AddV2", "Mul", "Maximum", "SquaredDifference", "Less"])
        a, dtype = self.shape(), self.choice(DTYPES)
        b = [self.choice([1, size]) for size in a]
        return f"{op} {dtype} {a} {b}", lambda at: raw(
            op, at.values(*a, dtype=dtype), at.values(*b, dtype=dtype)
        )

    def along_axis(self) -> Named:
        op, shape, dtype = self.choice(list(ALONG_AXIS)), self.shape(), self.choice(DTYPES)
        axis = self.randrange(len(shape))
        return f"{op} {dtype} {shape} axis {axis}", lambda at: ALONG_AXIS[op](
            at.values(*shape, dtype=dtype), axis
        )

    def transpose(self) -> Named:
        shape, dtype = self.shape(), self.choice([*DTYPES, "uint8"])
        order = list(range(len(shape)))
        while order == sorted(order):
            self.shuffle(order)
        return f"Transpose {dtype} {shape} by {order}", lambda at: tf.transpose(
            at.values(*shape, dtype=dtype), order
        )

    def product(self) -> Named:
        while True:
            batch, m, k, n = (size * self.choice([1, 1, 10]) for size in self.choices(SIZES, k=4))
            if 3e6 < batch * m * k * n < 1e8 and batch * (m * k + m * n + k * n) < 4e6:
                break
        dtype = self.choice(["float32", "float32", "float64"])
        flips = self.choices([False, True], [2, 1], k=2)
        a, b = (
            [batch, *((k, m) if flips[0] else (m, k))],
            [batch, *((n, k) if flips[1] else (k, n))],
        )
        return f"MatMul {dtype} {a} {b} transposes {flips}", lambda at: tf.matmul(
            at.values(*a, dtype=dtype), at.values(*b, dtype=dtype), *flips
        )

    def window(self) -> Named:
        op = self.choice(["Conv2D", "Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"])
        size, padding = self.choice([2, 3, 3, 3, 4, 5, 7]), self.choice(["SAME", "VALID"])
        stride = min(self.choice([1, 1, 2, 2, 3]), size)
        while True:
            batch, side = self.choice(BATCHES), self.choice(SIDES)
            channels, outputs = self.choice(SIZES), self.choice(SIZES) if op == "Conv2D" else 1
            elements = batch * side**2 * max(channels, outputs)
            if (
                1e5 < elements < 2e6
                and batch * (side * size / stride) ** 2 * channels * outputs < 2e8
            ):
                break
        images, kernel = [batch, side, side, channels], [size, size, channels, outputs]

        def case(at: Any) -> Any:
            window = [1, size, size, 1] if op.endswith("Pool") else at.values(*kernel)
            return raw(op, at.values(*images), window, [1, stride, stride, 1], padding)

        return f"{op} {images} {kernel} stride {stride} {padding}", case


def random_cases(seed: int) -> Cases:
    draws = Draws(seed)
    for _ in range(ROUNDS):
        yield from (draws.broadcast(), draws.along_axis(), draws.along_axis(), draws.transpose())
        yield from (draws.product(), draws.window(), draws.window())
