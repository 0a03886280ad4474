"""What the cases of op_bench.py are made of."""

from typing import Any, Callable, Dict, Iterator, Tuple

import numpy as np
import tensorflow.compat.v1 as tf


def aligned(values: Any) -> Any:
    """TensorFlow would spend time copying a feed that doesn't start on a cache line."""
    memory = np.empty(values.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    result = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    result[...] = values
    return result


class Inputs:
    """Makes placeholders and their values: about two thousand elements, or a million."""

    def __init__(self, large: bool) -> None:
        self.n = 1024 if large else 48
        self.cube_shape = (64, 128, 128) if large else (8, 16, 16)
        self.batch, self.side = (32, 32) if large else (1, 8)
        self.random = np.random.RandomState(0)
        self.feeds: Dict[Any, Any] = {}

    def feed(self, values: Any) -> Any:
        placeholder = tf.placeholder(values.dtype, values.shape)
        self.feeds[placeholder] = aligned(values)
        return placeholder

    def values(self, *shape: int, dtype: str = "float32", low: float = -2, high: float = 2) -> Any:
        if dtype.startswith("float"):
            return self.feed(np.asarray(self.random.uniform(low, high, shape), dtype))
        if dtype == "bool":
            return self.feed(self.random.rand(*shape) < 0.5)
        return self.feed(self.random.randint(1, 100, shape).astype(dtype))

    def matrix(self, dtype: str = "float32", low: float = -2, high: float = 2) -> Any:
        return self.values(self.n, self.n, dtype=dtype, low=low, high=high)

    def table(self, width: int, dtype: str = "float32") -> Any:
        return self.values(self.n**2 // width, width, dtype=dtype)

    def cube(self, dtype: str = "float32") -> Any:
        return self.values(*self.cube_shape, dtype=dtype)

    def images(self, channels: int = 32, dtype: str = "float32") -> Any:
        return self.values(self.batch, self.side, self.side, channels, dtype=dtype)

    def indices(self, limit: int, *shape: int) -> Any:
        return self.feed(self.random.randint(limit, size=shape).astype(np.int32))

    def shape(self) -> Any:
        """Fed, so that an op on it can't be computed ahead of the runs."""
        return self.feed(np.array([self.n, self.n], np.int32))

    def coordinates(self, count: int) -> Any:
        """Of different elements of a matrix, in order."""
        places = np.sort(self.random.choice(self.n**2, count, replace=False))
        return self.feed(np.stack(np.divmod(places, self.n), axis=1))

    def weights(self, width: int = 0, is_resource: bool = False) -> Any:
        width = width or self.n
        return tf.Variable(tf.ones([self.n**2 // width, width]), use_resource=is_resource)


# A case adds to the default graph, and returns an op, a tensor or several tensors.
Case = Callable[[Inputs], Any]
Cases = Iterator[Tuple[str, Case]]


def raw(op: str, *inputs: Any, **attributes: Any) -> Any:
    """The op of this name. `tf.raw_ops` wants each input's name too."""
    return getattr(tf.raw_ops, op).__wrapped__(*inputs, **attributes)
