"""The cases of op_bench.py: each op, and the shapes and dtypes that tend to be slow."""

from functools import partial
from typing import Any, Callable, Dict, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from op_inputs import Case, Cases, Inputs, raw

UNARY = """Abs Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor IsFinite IsInf IsNan LeakyRelu Neg
    Relu Relu6 Rint Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Square Tan Tanh
    Softmax LogSoftmax L2Loss"""
UNARY_ON_FRACTIONS = "Acos Asin Log Log1p Reciprocal Rsqrt Sqrt"
BINARY = """AddV2 Atan2 DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum
    Minimum Mod Mul MulNoNan NotEqual RealDiv SquaredDifference Sub Add Div SoftplusGrad"""
OTHER_DTYPES = {
    "float64": "AddV2 Mul RealDiv Mod Maximum Less Abs Floor Relu Exp Tanh Sigmoid Sin Erf Softmax",
    "int32": "AddV2 Mul Pow FloorDiv FloorMod TruncateDiv TruncateMod Maximum Equal Less Abs Neg",
    "int64": "AddV2 Mul FloorDiv Equal",
    "bool": "LogicalAnd LogicalOr LogicalNot",
}


def on_matrices(op: str, dtype: str, at: Inputs, **limits: float) -> Any:
    count = (
        2
        if op in [*BINARY.split(), "Pow", "TruncateDiv", "TruncateMod", "LogicalAnd", "LogicalOr"]
        else 1
    )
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
    yield "Sub 3 channels", lambda at: at.table(3) - at.values(3)
    yield "RealDiv rows of 3", lambda at: at.table(3) / at.values(at.n**2 // 3, 1)
    yield "Sin of large angles", lambda at: tf.sin(at.matrix(low=-1e5, high=1e5))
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
    # A product of many others would vanish, and time the processor's handling of denormals.
    limits = {"low": 0.9, "high": 1.1} if op in ("Prod", "Cumprod") else {}
    return raw(op, at.values(*at.cube_shape, dtype=dtype, **limits), axes)


def reductions() -> Cases:
    for op in ("Sum", "Mean", "Max", "Min", "Prod"):
        for axes in ([0], [1], [2], [0, 2], [0, 1, 2]) if op in ("Sum", "Max") else ([1], [2]):
            yield f"{op} axes {axes}", partial(along, op, axes, "float32")
    for op in ("ArgMax", "ArgMin", "Cumsum", "Cumprod"):
        for axis in (0, 1, 2):
            yield f"{op} axis {axis}", partial(along, op, axis, "float32")
    for axis in (0, 2):
        for op in ("Sum", "Mean", "Max", "ArgMax", "Cumsum"):
            for dtype in ("float64", "int32"):
                yield f"{op} axis {axis} {dtype}", partial(along, op, axis, dtype)
        for op in ("All", "Any"):
            yield f"{op} axis {axis}", partial(along, op, axis, "bool")
    yield "Sum rows of 3", lambda at: tf.reduce_sum(at.table(3), 1)
    yield "Sum 3 columns", lambda at: tf.reduce_sum(at.table(3), 0)
    yield "ArgMax rows of 10", lambda at: tf.argmax(at.table(10), 1)
    yield "Softmax rows of 10", lambda at: tf.nn.softmax(at.table(10))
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
        "SpaceToBatchND padded": lambda at: tf.space_to_batch_nd(
            at.images(), [2, 2], [[1, 1], [1, 1]]
        ),
        "ResizeBilinear": lambda at: tf.image.resize_bilinear(at.images(), [at.side + 9] * 2),
        "ResizeBilinear 3 channels": lambda at: tf.image.resize_bilinear(at.images(3), [50, 50]),
        "ResizeNearestNeighbor": lambda at: tf.image.resize_nearest_neighbor(
            at.images(), [2 * at.side] * 2
        ),
    }
    yield from others.items()


def sparse_and_lists() -> Cases:
    def sparse(op: str, at: Inputs) -> Any:
        places, values, shape = (
            at.coordinates(16 * at.n),
            at.values(16 * at.n),
            np.array([at.n] * 2),
        )
        if op == "SparseToDense":
            return raw(op, places, shape, values, 0.0)
        return raw(op, places, values, shape, at.matrix())

    def rows_as_list(at: Inputs) -> Any:
        return tf.TensorArray(tf.float32, at.cube_shape[0]).unstack(at.cube())

    for op in ("SparseToDense", "SparseTensorDenseAdd"):
        yield op, partial(sparse, op)
    others: Dict[str, Case] = {
        "DynamicPartition": lambda at: tf.dynamic_partition(at.matrix(), at.indices(3, at.n), 3),
        "DynamicPartition scalars": lambda at: tf.dynamic_partition(
            at.matrix(), at.indices(3, at.n, at.n), 3
        ),
        "DenseToDenseSetOperation": lambda at: raw(
            "DenseToDenseSetOperation", *(at.indices(1000, at.n // 4, 64) for _ in "ab"), "a-b"
        ),
        # These three are each other's gradients, which TensorFlow 2 builds from newer ops.
        "MatrixDiag": lambda at: tf.stop_gradient(raw("MatrixDiag", at.values(*at.cube_shape[:2]))),
        "MatrixDiagPart": lambda at: tf.stop_gradient(raw("MatrixDiagPart", at.cube())),
        "MatrixSetDiag": lambda at: tf.stop_gradient(
            raw("MatrixSetDiag", at.cube(), at.values(*at.cube_shape[:2]))
        ),
        "TensorArrayGatherV3": lambda at: rows_as_list(at).gather(
            at.feed(at.random.permutation(at.cube_shape[0]).astype(np.int32))
        ),
        "TensorArraySplitV3": lambda at: (
            tf.TensorArray(tf.float32, 4).split(at.matrix(), [at.n // 4] * 4).concat() + 1
        ),
        "A loop over rows": lambda at: tf.scan(lambda total, row: total / 2 + row, at.matrix()),
        "ResourceGather": lambda at: tf.gather(
            at.weights(32, is_resource=True), at.indices(at.n, 16 * at.n)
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
    yield "RandomShuffle scalars", lambda at: tf.random_shuffle(at.table(1))
    yield "Multinomial", lambda at: tf.random.categorical(at.matrix(), 4)
    yield "Multinomial of 4", lambda at: tf.random.categorical(at.table(4), 1)
    yield (
        "LogUniformCandidateSampler",
        lambda at: tf.random.log_uniform_candidate_sampler(
            at.values(at.n, 1, dtype="int64"), 1, at.n, True, 50_000
        ),
    )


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

    def pool_gradient_back(at: Inputs) -> Any:
        x, window = at.images(), [1, 2, 2, 1]
        pooled = tf.nn.max_pool(x, window, window, "SAME")
        return raw("MaxPoolGradGrad", x, pooled, at.images(), window, window, "SAME")

    def batch_norm(channels: int, training: bool, at: Inputs) -> Any:
        x, scale, offset = at.images(channels), at.values(channels), at.values(channels)
        moments = [] if training else [tf.zeros([channels]), tf.ones([channels])]
        return tf.nn.fused_batch_norm(x, scale, offset, *moments, is_training=training)[0]

    for dtype in ("float32", "float64", "int32"):
        yield f"MatMul {dtype}", partial(matmul, 0, 0, 0, dtype)
    yield "MatMul one row", partial(matmul, 1, 0, 0, "float32")
    yield "MatMul one column", partial(matmul, 0, 0, 1, "float32")
    yield "MatMul depth 3", partial(matmul, 0, 3, 0, "float32")
    yield (
        "MatMul dot float64",
        lambda at: tf.matmul(at.values(1, at.n**2, dtype="float64"), at.table(1, "float64")),
    )
    yield "MatMul odd", partial(matmul, 0, 101, 37, "float32")
    yield "BatchMatMulV2", lambda at: tf.matmul(at.cube(), at.cube())
    yield "BatchMatMulV2 4x4", lambda at: tf.matmul(*(at.values(4 * at.n, 4, 4) for _ in "ab"))
    for size, inputs, outputs in ((3, 32, 32), (1, 32, 64), (5, 3, 16), (3, 13, 21), (3, 32, 1)):
        yield f"Conv2D {size}x{size} {inputs} to {outputs}", partial(conv, size, inputs, outputs)
    yield "Conv2D stride 2", partial(conv, 3, 32, 64, strides=2)
    yield "Conv2D 7x7 stride 2", partial(conv, 7, 3, 32, strides=2)
    yield "Conv2D dilated", partial(conv, 3, 32, 32, dilations=2)
    yield (
        "Conv2D one deep image",
        lambda at: tf.nn.conv2d(
            at.values(1, 7, 7, at.n // 2), at.values(3, 3, at.n // 2, at.n // 2), 1, "SAME"
        ),
    )
    yield "Conv2D float64", partial(conv, 3, 8, 8, dtype="float64")
    yield "DepthwiseConv2dNative", partial(depthwise, 32, 1, 1)
    yield "DepthwiseConv2dNative stride 2", partial(depthwise, 32, 1, 2)
    yield "DepthwiseConv2dNative 13 by 2", partial(depthwise, 13, 2, 1)
    yield "DepthwiseConv2dNative 3 channels", partial(depthwise, 3, 1, 1)
    for op in ("MaxPool", "AvgPool"):
        for size, stride, channels in (
            (2, 2, 32),
            (3, 2, 32),
            (3, 1, 32),
            (7, 1, 32),
            (2, 2, 3),
            (3, 1, 1),
        ):
            name = f"{op} {size}x{size} stride {stride} of {channels}"
            yield name, partial(pool, op, size, stride, channels)
    yield "MaxPoolGradGrad", pool_gradient_back
    yield "FusedBatchNorm", partial(batch_norm, 32, True)
    yield "FusedBatchNorm 13 channels", partial(batch_norm, 13, True)
    yield "FusedBatchNorm inference", partial(batch_norm, 32, False)
    yield "LRN", lambda at: tf.nn.lrn(at.images(), 4, beta=0.75)


def updates() -> Cases:
    def descend(optimizer: Any, rows_only: bool, is_resource: bool, at: Inputs) -> Any:
        gradient = at.matrix()
        if rows_only:
            rows = at.indices(at.n, at.n // 4)
            gradient = tf.IndexedSlices(at.values(at.n // 4, at.n), rows, [at.n, at.n])
        return optimizer(0.01).apply_gradients([(gradient, at.weights(is_resource=is_resource))])

    def scatter(op: str, width: int, at: Inputs) -> Any:
        table = at.weights(width, is_resource=op.startswith("Resource"))
        length, width = table.shape.as_list()
        rows = at.feed(at.random.permutation(length)[: length // 4])
        ones = at.feed(np.ones((length // 4, width), np.float32))
        return tf.group(raw(op, table.handle if op.startswith("Resource") else table, rows, ones))

    def assign_resource(op: str, at: Inputs) -> Any:
        return raw(op, at.weights(is_resource=True).handle, at.matrix())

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
        for prefix in ("", "Resource"):
            yield f"{prefix}Apply{name}", partial(descend, optimizer, False, bool(prefix))
            yield f"{prefix}Apply{name} to rows", partial(descend, optimizer, True, bool(prefix))
    for kind in ("Update", "Add", "Sub", "Mul", "Div", "Max", "Min"):
        for op in (f"Scatter{kind}", f"ResourceScatter{kind}"):
            yield op, partial(scatter, op, 0)
    for op in ("ScatterUpdate", "ScatterAdd"):
        yield f"{op} rows of 3", partial(scatter, op, 3)
    yield "Assign", lambda at: tf.assign(at.weights(), at.matrix()).op
    yield "AssignAdd", lambda at: tf.assign_add(at.weights(), at.matrix()).op
    yield "AssignSub", lambda at: tf.assign_sub(at.weights(), at.matrix()).op
    for op in ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"):
        yield op, partial(assign_resource, op)


def narrow_tables() -> Cases:
    """Rows that fill little of a vector, or a little more than one."""
    functions: Dict[str, Callable[[Any], Any]] = {
        "Sum axis 1": lambda x: tf.reduce_sum(x, 1),
        "ArgMax axis 0": lambda x: tf.argmax(x, 0),
        "ArgMax axis 1": lambda x: tf.argmax(x, 1),
        "Softmax": tf.nn.softmax,
        "TopKV2": lambda x: tf.nn.top_k(x, 2),
        "Transpose": tf.transpose,
        "ReverseV2": lambda x: tf.reverse(x, [0]),
        "Tile": lambda x: tf.tile(x, [1, 2]),
    }

    def on_table(function: Callable[[Any], Any], width: int, at: Inputs) -> Any:
        return function(at.table(width))

    for width in (2, 5, 17):
        for name, function in functions.items():
            yield f"{name}, rows of {width}", partial(on_table, function, width)


FAMILIES = {
    family.__name__: family
    for family in (
        elementwise,
        reductions,
        arrays,
        sparse_and_lists,
        randomness,
        products,
        updates,
        narrow_tables,
    )
}
