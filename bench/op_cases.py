"""The cases of op_bench.py: each op, and the shapes and dtypes that tend to be slow."""

from functools import partial
from typing import Any, Callable, Dict, Iterator, Sequence, Tuple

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

    def cube(self, dtype: str = "float32") -> Any:
        return self.values(*self.cube_shape, dtype=dtype)

    def images(self, channels: int = 32, dtype: str = "float32") -> Any:
        return self.values(self.batch, self.side, self.side, channels, dtype=dtype)

    def indices(self, limit: int, *shape: int) -> Any:
        return self.feed(self.random.randint(limit, size=shape).astype(np.int32))

    def shape(self) -> Any:
        """Fed, so that an op on it can't be computed ahead of the runs."""
        return self.feed(np.array([self.n, self.n], np.int32))

    def weights(self) -> Any:
        return tf.Variable(tf.ones([self.n, self.n]), use_resource=False)


# A case adds to the default graph, and returns an op, a tensor or several tensors.
Case = Callable[[Inputs], Any]
Cases = Iterator[Tuple[str, Case]]

UNARY = """Abs Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor IsFinite IsInf IsNan LeakyRelu Neg
    Relu Relu6 Rint Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Square Tan Tanh
    Softmax LogSoftmax L2Loss"""
UNARY_ON_FRACTIONS = "Acos Asin Log Log1p Reciprocal Rsqrt Sqrt"
BINARY = """AddV2 Atan2 DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum
    Minimum Mod Mul MulNoNan NotEqual RealDiv SquaredDifference Sub"""
OTHER_DTYPES = {
    "float64": "AddV2 Mul RealDiv Maximum Less Abs Floor Relu Exp Tanh Sigmoid Sin Erf Softmax",
    "int32": "AddV2 Mul FloorDiv FloorMod Maximum Equal Less Abs Neg",
    "int64": "AddV2 Mul FloorDiv Equal",
    "bool": "LogicalAnd LogicalOr LogicalNot",
}


def raw(op: str, *inputs: Any, **attributes: Any) -> Any:
    """The op of this name. `tf.raw_ops` wants each input's name too."""
    return getattr(tf.raw_ops, op).__wrapped__(*inputs, **attributes)


def on_matrices(op: str, dtype: str, at: Inputs, **limits: float) -> Any:
    count = 2 if op in [*BINARY.split(), "Pow", "LogicalAnd", "LogicalOr"] else 1
    return raw(op, *(at.matrix(dtype, **limits) for _ in range(count)))


def broadcast(op: str, kept: Sequence[int], at: Inputs) -> Any:
    shape = [size if axis in kept else 1 for axis, size in enumerate(at.cube_shape)]
    return raw(op, at.cube(), at.values(*shape))


def elementwise() -> Cases:
    for op in (UNARY + " " + BINARY).split():
        yield op, partial(on_matrices, op, "float32")
    for op in [*UNARY_ON_FRACTIONS.split(), "Pow"]:
        yield op, partial(on_matrices, op, "float32", low=0.1, high=0.9)
    for dtype, ops in OTHER_DTYPES.items():
        for op in ops.split():
            yield f"{op} {dtype}", partial(on_matrices, op, dtype)
    for op in ("Log", "Sqrt", "Pow"):
        yield f"{op} float64", partial(on_matrices, op, "float64", low=0.1)
    for kept in ([], [0], [1], [2], [0, 1], [0, 2], [1, 2]):
        yield f"Mul by axes {kept}", partial(broadcast, "Mul", kept)
    yield "AddV2 outer", lambda at: at.values(at.n, 1) + at.values(1, at.n)
    yield "Sub 3 channels", lambda at: at.values(at.n**2 // 3, 3) - at.values(3)
    yield "RealDiv rows of 3", lambda at: at.values(at.n**2 // 3, 3) / at.values(at.n**2 // 3, 1)
    yield "AddN", lambda at: tf.add_n([at.matrix() for _ in range(4)])
    yield "BiasAdd", lambda at: tf.nn.bias_add(at.images(), at.values(32))
    yield "Select", lambda at: tf.where(at.matrix("bool"), at.matrix(), at.matrix())
    yield "SelectV2", lambda at: tf.where_v2(at.matrix("bool"), at.matrix(), 0.0)
    yield "CheckNumerics", lambda at: tf.check_numerics(at.matrix(), "")

    def cast(source: str, target: str, at: Inputs) -> Any:
        return tf.cast(at.matrix(source), target)

    for dtype in ("float64", "int32", "int64", "uint8", "bool"):
        yield f"Cast from {dtype}", partial(cast, dtype, "float32")
        if dtype != "uint8":
            yield f"Cast to {dtype}", partial(cast, "float32", dtype)


def along(op: str, axes: Any, dtype: str, at: Inputs) -> Any:
    return raw(op, at.cube(dtype), axes)


def reductions() -> Cases:
    for op in ("Sum", "Mean", "Max", "Min", "Prod"):
        for axes in ([0], [1], [2], [0, 2], [0, 1, 2]) if op in ("Sum", "Max") else ([1], [2]):
            yield f"{op} axes {axes}", partial(along, op, axes, "float32")
    for op in ("ArgMax", "ArgMin", "Cumsum", "Cumprod"):
        for axis in (0, 1, 2):
            yield f"{op} axis {axis}", partial(along, op, axis, "float32")
    for axis in (0, 2):
        for op in ("Sum", "Max", "ArgMax", "Cumsum"):
            for dtype in ("float64", "int32"):
                yield f"{op} axis {axis} {dtype}", partial(along, op, axis, dtype)
        for op in ("All", "Any"):
            yield f"{op} axis {axis}", partial(along, op, axis, "bool")
    yield "Sum rows of 3", lambda at: tf.reduce_sum(at.values(at.n**2 // 3, 3), 1)
    yield "Sum 3 columns", lambda at: tf.reduce_sum(at.values(at.n**2 // 3, 3), 0)
    yield "ArgMax rows of 10", lambda at: tf.argmax(at.values(at.n**2 // 10, 10), 1)
    yield "Softmax rows of 10", lambda at: tf.nn.softmax(at.values(at.n**2 // 10, 10))
    yield "TopKV2 5", lambda at: tf.nn.top_k(at.matrix(), 5)
    yield "TopKV2 a quarter", lambda at: tf.nn.top_k(at.matrix(), at.n // 4)
    yield "TopKV2 all", lambda at: tf.nn.top_k(at.matrix(), at.n)
    yield "InTopKV2", lambda at: tf.nn.in_top_k(at.matrix(), at.indices(at.n, at.n), 5)
    yield (
        "UnsortedSegmentSum",
        lambda at: tf.unsorted_segment_sum(at.matrix(), at.indices(20, at.n), 20),
    )
    yield (
        "UnsortedSegmentSum scalars",
        lambda at: tf.unsorted_segment_sum(at.matrix(), at.indices(at.n, at.n, at.n), at.n),
    )
    yield (
        "SoftmaxCrossEntropyWithLogits",
        lambda at: raw("SoftmaxCrossEntropyWithLogits", at.matrix(), np.eye(at.n, dtype="f"))[0],
    )
    yield (
        "SparseSoftmaxCrossEntropyWithLogits",
        lambda at: tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=at.indices(at.n, at.n), logits=at.matrix()
        ),
    )


def arrays() -> Cases:
    def transpose(order: Sequence[int], dtype: str, at: Inputs) -> Any:
        return tf.transpose(at.cube(dtype), order)

    def along_axis(axis: int) -> Dict[str, Case]:
        return {
            "ConcatV2": lambda at: tf.concat([at.cube(), at.cube()], axis),
            "Pack": lambda at: tf.stack([at.cube(), at.cube()], axis + 1),
            "Split": lambda at: tf.split(at.cube(), 4, axis),
            "ReverseV2": lambda at: tf.reverse(at.cube(), [axis]),
            "Tile": lambda at: tf.tile(at.cube(), [2 if i == axis else 1 for i in range(3)]),
            "GatherV2": lambda at: tf.gather(at.cube(), at.indices(8, at.side), axis=axis),
        }

    for order in ([0, 2, 1], [1, 0, 2], [2, 1, 0], [2, 0, 1]):
        yield f"Transpose {order}", partial(transpose, order, "float32")
    for dtype in ("float64", "uint8"):
        yield f"Transpose {dtype}", partial(transpose, [0, 2, 1], dtype)
    for axis in (0, 2):
        yield from ((f"{op} axis {axis}", case) for op, case in along_axis(axis).items())
    margins, blocks = [[0, 0], [2, 2], [2, 2], [0, 0]], [[0, 0], [0, 0]]
    others: Dict[str, Case] = {
        "Transpose 3 channels": lambda at: tf.transpose(at.images(3), [0, 3, 1, 2]),
        "ReverseV2 3 channels": lambda at: tf.reverse(at.images(3), [2]),
        "SplitV": lambda at: tf.split(at.matrix(), [5, -1], 1),
        "Unpack": lambda at: tf.unstack(at.images(), axis=1),
        "Unpack last axis": lambda at: tf.unstack(at.images(4), axis=3),
        "Slice": lambda at: tf.slice(at.cube(), [1, 1, 1], [-1, -1, -1]),
        "StridedSlice": lambda at: at.images()[:, ::2, ::2],
        "StridedSlice last axis": lambda at: at.matrix()[:, ::2],
        "Pad": lambda at: tf.pad(at.images(), margins),
        "PadV2": lambda at: tf.pad(at.matrix(), [[1, 1], [1, 1]], constant_values=1),
        "MirrorPad": lambda at: tf.pad(at.images(), margins, "REFLECT"),
        "BroadcastTo": lambda at: tf.broadcast_to(at.values(at.n, 1), [at.n, at.n]),
        "Fill": lambda at: tf.fill([at.n, at.n], at.values()),
        "Range": lambda at: tf.range(at.feed(np.array(at.n**2, np.int32))),
        "LinSpace": lambda at: raw("LinSpace", at.values(), 5.0, at.n**2),
        "OneHot": lambda at: tf.one_hot(at.indices(at.n, at.n), at.n),
        "OneHot of 10": lambda at: tf.one_hot(at.indices(10, at.n**2 // 10), 10),
        "GatherV2 embeddings": lambda at: tf.gather(
            at.values(64 * at.n, 64), at.indices(64 * at.n, 8 * at.n)
        ),
        "GatherV2 scalars": lambda at: tf.gather(at.values(at.n), at.indices(at.n, at.n**2)),
        "GatherNd": lambda at: tf.gather_nd(at.matrix(), at.indices(at.n, 64 * at.n, 2)),
        "ScatterNd": lambda at: tf.scatter_nd(at.indices(at.n, at.n, 1), at.matrix(), [at.n] * 2),
        "DynamicStitch": lambda at: tf.dynamic_stitch(
            [at.feed(at.random.permutation(at.n).astype(np.int32))], [at.matrix()]
        ),
        "InvertPermutation": lambda at: tf.invert_permutation(
            at.feed(at.random.permutation(64 * at.n))
        ),
        "MatrixBandPart": lambda at: tf.matrix_band_part(at.cube(), -1, 0),
        "ReverseSequence": lambda at: tf.reverse_sequence(
            at.cube(), at.indices(16, at.cube_shape[0]), 1
        ),
        "Where": lambda at: tf.where(at.matrix("bool")),
        "Unique": lambda at: tf.unique(at.indices(8 * at.n, 64 * at.n)),
        "ListDiff": lambda at: raw("ListDiff", at.indices(at.n, 64 * at.n), at.indices(at.n, at.n)),
        "SpaceToDepth": lambda at: tf.space_to_depth(at.images(), 2),
        "DepthToSpace": lambda at: tf.depth_to_space(at.images(), 2),
        "SpaceToBatchND": lambda at: tf.space_to_batch_nd(at.images(), [2, 2], blocks),
        "ResizeBilinear": lambda at: tf.image.resize_bilinear(at.images(), [at.side + 9] * 2),
        "ResizeBilinear 3 channels": lambda at: tf.image.resize_bilinear(at.images(3), [50, 50]),
        "ResizeNearestNeighbor": lambda at: tf.image.resize_nearest_neighbor(
            at.images(), [2 * at.side] * 2
        ),
    }
    yield from others.items()


def randomness() -> Cases:
    yield "RandomUniform", lambda at: tf.random_uniform(at.shape())
    yield "RandomUniformInt", lambda at: tf.random_uniform(at.shape(), 0, 100, tf.int32)
    yield "RandomStandardNormal", lambda at: tf.random_normal(at.shape())
    yield "RandomStandardNormal float64", lambda at: tf.random_normal(at.shape(), dtype=tf.float64)
    yield "TruncatedNormal", lambda at: tf.truncated_normal(at.shape())
    yield "RandomShuffle", lambda at: tf.random_shuffle(at.matrix())
    yield "Multinomial", lambda at: tf.random.categorical(at.matrix(), 4)


def products() -> Cases:
    def matmul(m: int, k: int, n: int, dtype: str, at: Inputs) -> Any:
        m, k, n = (size or at.n // 2 for size in (m, k, n))
        return tf.matmul(at.values(m, k, dtype=dtype), at.values(k, n, dtype=dtype))

    def conv(size: int, inputs: int, outputs: int, at: Inputs, **options: Any) -> Any:
        dtype = options.pop("dtype", "float32")
        kernel = at.values(size, size, inputs, outputs, dtype=dtype)
        return tf.nn.conv2d(
            at.images(inputs, dtype), kernel, padding="SAME", **{"strides": 1, **options}
        )

    def depthwise(channels: int, multiplier: int, stride: int, at: Inputs) -> Any:
        kernel = at.values(3, 3, channels, multiplier)
        return tf.nn.depthwise_conv2d(at.images(channels), kernel, [1, stride, stride, 1], "SAME")

    def pool(op: str, size: int, stride: int, channels: int, at: Inputs) -> Any:
        return raw(op, at.images(channels), [1, size, size, 1], [1, stride, stride, 1], "SAME")

    def batch_norm(channels: int, training: bool, at: Inputs) -> Any:
        x, scale, offset = at.images(channels), at.values(channels), at.values(channels)
        moments = [] if training else [tf.zeros([channels]), tf.ones([channels])]
        return tf.nn.fused_batch_norm(x, scale, offset, *moments, is_training=training)[0]

    for dtype in ("float32", "float64", "int32"):
        yield f"MatMul {dtype}", partial(matmul, 0, 0, 0, dtype)
    yield "MatMul one row", partial(matmul, 1, 0, 0, "float32")
    yield "MatMul one column", partial(matmul, 0, 0, 1, "float32")
    yield "MatMul depth 3", partial(matmul, 0, 3, 0, "float32")
    yield "MatMul odd", partial(matmul, 0, 101, 37, "float32")
    yield "BatchMatMulV2", lambda at: tf.matmul(at.cube(), at.cube())
    yield "BatchMatMulV2 4x4", lambda at: tf.matmul(*(at.values(4 * at.n, 4, 4) for _ in "ab"))
    for size, inputs, outputs in ((3, 32, 32), (1, 32, 64), (5, 3, 16), (3, 13, 21), (3, 32, 1)):
        yield f"Conv2D {size}x{size} {inputs} to {outputs}", partial(conv, size, inputs, outputs)
    yield "Conv2D stride 2", partial(conv, 3, 32, 64, strides=2)
    yield "Conv2D 7x7 stride 2", partial(conv, 7, 3, 32, strides=2)
    yield "Conv2D dilated", partial(conv, 3, 32, 32, dilations=2)
    yield "Conv2D float64", partial(conv, 3, 8, 8, dtype="float64")
    yield "DepthwiseConv2dNative", partial(depthwise, 32, 1, 1)
    yield "DepthwiseConv2dNative stride 2", partial(depthwise, 32, 1, 2)
    yield "DepthwiseConv2dNative 13 by 2", partial(depthwise, 13, 2, 1)
    for op in ("MaxPool", "AvgPool"):
        for size, stride, channels in ((2, 2, 32), (3, 2, 32), (3, 1, 32), (2, 2, 3)):
            name = f"{op} {size}x{size} stride {stride} of {channels}"
            yield name, partial(pool, op, size, stride, channels)
    yield "FusedBatchNorm", partial(batch_norm, 32, True)
    yield "FusedBatchNorm 13 channels", partial(batch_norm, 13, True)
    yield "FusedBatchNorm inference", partial(batch_norm, 32, False)
    yield "LRN", lambda at: tf.nn.lrn(at.images(), 4, beta=0.75)


def updates() -> Cases:
    def descend(optimizer: Any, rows_only: bool, at: Inputs) -> Any:
        gradient = at.matrix()
        if rows_only:
            rows = at.indices(at.n, at.n // 4)
            gradient = tf.IndexedSlices(at.values(at.n // 4, at.n), rows, [at.n, at.n])
        return optimizer(0.01).apply_gradients([(gradient, at.weights())])

    def scatter(op: str, at: Inputs) -> Any:
        rows = at.feed(at.random.permutation(at.n)[: at.n // 4])
        return raw(op, at.weights(), rows, at.feed(np.ones((at.n // 4, at.n), np.float32))).op

    optimizers = {
        "GradientDescent": tf.train.GradientDescentOptimizer,
        "Momentum": partial(tf.train.MomentumOptimizer, momentum=0.9),
        "Adadelta": tf.train.AdadeltaOptimizer,
        "Adagrad": tf.train.AdagradOptimizer,
        "Adam": tf.train.AdamOptimizer,
        "RMSProp": tf.train.RMSPropOptimizer,
        "CenteredRMSProp": partial(tf.train.RMSPropOptimizer, centered=True),
    }
    for name, optimizer in optimizers.items():
        yield f"Apply{name}", partial(descend, optimizer, False)
        yield f"Apply{name} to rows", partial(descend, optimizer, True)
    for kind in ("Update", "Add", "Sub", "Mul", "Div", "Max", "Min"):
        yield f"Scatter{kind}", partial(scatter, f"Scatter{kind}")
    yield "Assign", lambda at: tf.assign(at.weights(), at.matrix()).op
    yield "AssignAdd", lambda at: tf.assign_add(at.weights(), at.matrix()).op
    yield "AssignSub", lambda at: tf.assign_sub(at.weights(), at.matrix()).op


FAMILIES = {
    family.__name__: family
    for family in (elementwise, reductions, arrays, randomness, products, updates)
}
