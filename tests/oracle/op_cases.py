"""Single ops, across attributes, ranks, dtypes and sizes. `x` makes inputs: see case.Inputs."""

from functools import partial
from itertools import product

import numpy as np
import tensorflow.compat.v1 as tf

nn, raw = tf.nn, tf.raw_ops
CASES = {}


def add(name, build, *choices):
    """Adds a case for each combination of the choices, which follow `x` as arguments."""
    for index, rest in enumerate(product(*choices)):
        CASES[name + "_" + str(index)] = partial(lambda rest, x: build(x, *rest), rest)


def each(module, names):
    return [getattr(module, name) for name in names.split()]


# Windows: image, filter, stride and dilation.
WINDOWS = [
    ((2, 7, 8, 3), (3, 3, 5), (1, 1), (1, 1)),
    ((1, 1, 1, 1), (1, 1, 1), (1, 1), (1, 1)),
    ((3, 9, 6, 17), (2, 4, 33), (2, 3), (1, 1)),
    ((2, 10, 11, 4), (1, 1, 7), (3, 2), (1, 1)),
    ((2, 11, 12, 2), (3, 2, 3), (1, 1), (2, 3)),
    ((5, 13, 9, 32), (3, 3, 48), (1, 1), (1, 1)),
    ((18, 12, 11, 1), (5, 5, 4), (1, 1), (1, 1)),
    ((3, 10, 9, 24), (5, 5, 20), (1, 1), (1, 1)),
    ((2, 7, 7, 6), (7, 7, 2), (2, 2), (1, 1)),
    ((0, 5, 5, 2), (3, 3, 2), (1, 1), (1, 1)),
]
PADDINGS = ["SAME", "VALID"]
POOLS = [(2, 2), (3, 2), (3, 1), (1, 2), ((2, 3), (3, 1)), ((7, 1), 1)]


def convolve(x, window, padding, dtype="f"):
    image, (height, width, depth), stride, dilation = window
    filters = x(height, width, image[3], depth, dtype=dtype)
    strides, dilations = [1, *stride, 1], [1, *dilation, 1]
    y = nn.conv2d(x(*image, dtype=dtype), filters, strides, padding, dilations=dilations)
    # On a CPU, TensorFlow 1.14 has no gradient for a dilated convolution.
    return y if dilation == (1, 1) else tf.stop_gradient(y)


def convolve_transposed(x, stride, padding):
    size = [2, 9, 8, 3]
    rows, columns = (-((2 * (padding == "VALID") - n) // stride) for n in size[1:3])
    return nn.conv2d_transpose(x(2, rows, columns, 5), x(3, 3, 3, 5), size, stride, padding)


def convolve_depthwise(x, depth, multiplier, step, padding):
    image, filters = x(2, 9, 10, depth), x(3, 2, depth, multiplier, whole=True)
    return nn.depthwise_conv2d(image, filters, [1, step[0], step[0], 1], padding, [step[1]] * 2)


def pool(x, op, window, padding):
    ties = tf.round(x(2, 7, 8, 19) * 2)
    return op(x(3, 7, 8, 3), *window, padding), op(x(2, 7, 8, 19) * 0 + ties, *window, padding)


def second_derivative(x, op):
    image = x(2, 6, 5, 3)
    return tf.gradients(tf.sin(op(x, image * image)), image)


def batch_norm(x, shape, training):
    depth = shape[-1]
    moments = [] if training else [tf.stop_gradient(x(depth, low=0.2)) for _ in range(2)]
    y = nn.fused_batch_norm(x(*shape), x(depth), x(depth), *moments, is_training=training)
    return y[0], [tf.stop_gradient(moment) for moment in y[1:] if training]


add("conv", convolve, WINDOWS, PADDINGS)
add("conv_double", convolve, WINDOWS[:3], ["SAME"], "d")
add("conv_explicit", convolve, WINDOWS[:6], [[[0, 0], [1, 4], [2, 0], [0, 0]]])
add("conv_past_edge", convolve, [((2, 2, 3, 16), (5, 5, 16), (1, 1), (1, 1))], ["SAME"])
add("conv_transposed", convolve_transposed, [1, 2, 4], PADDINGS)
add("conv1d", lambda x, stride: nn.conv1d(x(3, 11, 4), x(4, 4, 6), stride, "SAME"), [1, 3])
add("depthwise", convolve_depthwise, [1, 19], [1, 3], [(1, 1), (2, 1), (1, 2)], ["SAME"])
add("pool", pool, [nn.max_pool2d, nn.avg_pool2d], POOLS, PADDINGS)
add(
    "pool_depth",
    lambda x: tf.stop_gradient(nn.max_pool(x(2, 3, 3, 6), *[[1, 1, 1, 3]] * 2, "SAME")),
)
add("lrn", lambda x, r, beta: nn.lrn(x(2, 3, 1, 7), r, 2.0, 0.7, beta), [0, 2, 9], [0.5, 0.75])
add("batch_norm", batch_norm, [(3, 4, 5, 19), (1, 1, 1, 2), (7, 1, 1, 1)], [True, False])
SMOOTH = [
    lambda x, y: nn.max_pool(y, 3, 2, "SAME"),
    lambda x, y: nn.avg_pool(y, 3, 2, "SAME"),
    lambda x, y: nn.conv2d(y, x(3, 3, 3, 2), 2, "SAME"),
    lambda x, y: nn.fused_batch_norm(y, x(3), x(3))[0],
    lambda x, y: nn.softmax(nn.selu(y - 0.3)) + nn.elu(y - 0.3) + nn.softplus(y),
]
add("second_derivative", second_derivative, SMOOTH)
add(
    "resize",
    lambda x, op, size, mode: op(x(2, 4, 5, 3), size, **mode),
    [tf.image.resize_bilinear, tf.image.resize_nearest_neighbor],
    [(7, 3), (1, 11)],
    [{}, {"align_corners": True}, {"half_pixel_centers": True}],
)

SHAPES = [(), (0, 3), (2, 1, 3, 1, 7)]
UNARY = each(tf, "abs ceil cos erf exp expm1 floor negative round sigmoid sign sin square tanh")
UNARY += each(nn, "elu leaky_relu relu relu6 selu softplus softsign l2_loss")
UNARY += each(tf, "is_finite is_inf is_nan zeros_like stop_gradient rank size shape")
UNARY += [partial(nn.leaky_relu, alpha=alpha) for alpha in (-0.5, 2.5)]
UNARY += [partial(tf.check_numerics, message="")]
POSITIVE = each(tf, "log log1p reciprocal rsqrt sqrt")
BINARY = each(tf, "add subtract multiply maximum minimum squared_difference equal not_equal")
BINARY += each(tf, "less less_equal greater greater_equal")
PAIRS = [((), (3,)), ((2, 1, 3), (4, 1)), ((0, 1), (1, 3)), ((2, 1, 2, 1), (1, 3, 1, 2))]
add("unary", lambda x, s, t: [f(x(*s, low=-7, high=7, dtype=t)) for f in UNARY], SHAPES, "fd")
add("positive", lambda x, s, t: [f(x(*s, low=0.1, dtype=t)) for f in POSITIVE], SHAPES, "fd")


def binary(x, pair, dtype):
    def operands():
        return x(*pair[0], low=-9, high=9, dtype=dtype), x(*pair[1], low=1, high=4, dtype=dtype)

    divisions = [tf.div_no_nan, tf.realdiv] if dtype in "fd" else []
    a, b = operands()
    rounded = [tf.stop_gradient(f(a, -b)) for f in (tf.floordiv, tf.floormod)]
    return [f(*operands()) for f in BINARY + divisions], rounded, tf.pow(abs(a) + 1, b)


def reductions(x, form, dtype):
    shape, axes = form
    ops = each(tf, "reduce_sum reduce_prod")
    ops += each(tf, "reduce_mean reduce_max reduce_min") if all(shape) else []
    tests = [f(x(*shape) > -0.5, axes) for f in (tf.reduce_all, tf.reduce_any)]
    return tests, [f(x(*shape, low=-3, high=3, dtype=dtype), axes, f is ops[0]) for f in ops]


def matmuls(x, shapes, dtype):
    def operand(shape, flipped):
        return x(*shape[:-2], *shape[-2:][:: -1 if flipped else 1], high=3, dtype=dtype)

    flips = product([False, True], repeat=2)
    return [tf.matmul(operand(shapes[0], a), operand(shapes[1], b), a, b) for a, b in flips]


def scans(x, op, axis):
    modes = product([False, True], repeat=2)
    return [op(x(3, 1, 4, low=0.5, dtype="d"), axis, *mode) for mode in modes]


add("binary", binary, PAIRS, "fdil")
FORMS = [((), None), ((2, 3, 1, 4), [0, -1]), ((3, 0), [1]), ((2, 3), []), ((2, 3, 2, 2), [1])]
add("reductions", reductions, FORMS, "fl")
PRODUCTS = [((1, 1), (1, 1)), ((3, 0), (0, 2)), ((35, 67), (67, 19)), ((2, 1, 3, 4), (3, 4, 2))]
add("matmul", matmuls, PRODUCTS, "fdi")
add("scan", scans, [tf.cumsum, tf.cumprod], [0, 1, -1])


def movements(x, dtype):
    def a(*shape):
        return x(*shape, low=0, high=2 if dtype == "?" else 99, dtype=dtype)

    return [
        tf.concat([a(2, 0, 3), a(2, 2, 3), a(2, 1, 3)], -2),
        tf.split(a(2, 6), [1, 0, -1], 1) + tf.split(a(4, 2), 2) + tf.unstack(a(2, 3), 3, -1),
        tf.stack([a(2, 3), a(2, 3)], -1),
        tf.squeeze(tf.expand_dims(a(2, 1, 3), -1), [1]),
        tf.transpose(a(2, 3, 1, 4, 2), [3, 0, 4, 2, 1]),
        tf.tile(a(2, 1, 3), [2, 3, 1]),
        tf.reverse(a(2, 3, 4), [0, -1]),
        tf.reverse_sequence(a(4, 2, 3), [0, 4, 2], 0, 2),
        a(3, 4, 5)[::-2, None, ..., -1:0:-3],
        a(3, 4)[5:, -1],
        tf.slice(a(3, 4), [1, 2], [-1, 1]),
        tf.gather(a(2, 5, 3), x.ints(5, 2, 2), axis=1),
        tf.gather_nd(a(3, 3, 2), x.ints(3, 4, 1, 2, dtype="l")),
        tf.pad(a(2, 3), [[1, 0], [2, 3]]),
        tf.pad(a(2, 3), [[1, 0], [2, 3]], constant_values=np.ones((), dtype)),
        tf.broadcast_to(a(3, 1), [2, 3, 4]),
        tf.fill([2, 3], a()),
        tf.where(x(3) > 0, a(3, 2), a(3, 2)),
        tf.where_v2(x(3, 1) > 0, a(2), a()),
        tf.identity_n([a(2), a()]) + tf.shape_n([a(2, 0), a()]),
        tf.dynamic_stitch([[2, 0], [[1], [3]]], [a(2, 3), a(2, 1, 3)]),
        tf.depth_to_space(a(1, 2, 1, 18), 3),
        tf.space_to_depth(a(1, 4, 2, 3), 2),
        tf.matrix_band_part(a(2, 3, 5), 1, 2),
        [tf.cast(a(4), to) for to in (tf.float64, tf.int32, tf.uint8, tf.bool)],
    ]


def arrangements(x, dtype):
    def a(*shape):
        return x(*shape, low=-9, high=9, dtype=dtype)

    return [
        [tf.pad(a(3, 4), [[2, 1], [0, 3]], mode) for mode in ("REFLECT", "SYMMETRIC")],
        tf.space_to_batch_nd(a(2, 5, 3), [3], [[1, 0]]),
        tf.batch_to_space_nd(a(6, 2, 2, 1), [2, 3], [[0, 1], [2, 1]]),
        tf.scatter_nd(x.ints(3, 5, 1), a(5, 2), [3, 2]),
        tf.unsorted_segment_sum(a(2, 3, 2), x.ints(4, 2, 3), 5),
        tf.add_n([a(2, 3) for _ in range(9)]),
        nn.bias_add(a(2, 1, 2, 3), a(3)),
        list(nn.top_k(a(2, 3, 9), 4)),
        [f(a(3, 4, 2), 1, output_type=tf.int32) for f in (tf.argmax, tf.argmin)],
        tf.one_hot(x.ints(5, 2, 3) - 1, 3, tf.stop_gradient(a()), axis=1),
    ]


def indices(x):
    ids, p, q = x.ints(6, 11), x(3, 1) > 0, x(4) > 0
    return [
        list(tf.unique(ids)) + list(tf.setdiff1d(ids, x.ints(6, 3))),
        [tf.where(p & q), tf.where(~p | q), tf.where(tf.zeros([2], tf.bool))],
        tf.invert_permutation(x.given([2, 0, 1], "i")),
        nn.in_top_k(tf.round(x(11, 6)), ids, x.given(2, "i")),
        tf.range(x.given(9, "l"), -2, -4),
        tf.stop_gradient(tf.linspace(x(), x(), x.given(5, "i"))),
        tf.random_uniform(x.given([3, 5], "i"), dtype=tf.float64),
        tf.truncated_normal([0, 2]),
        tf.multinomial(1e4 * tf.one_hot(ids, 6), 3),
        raw.PreventGradient(input=raw.Gather(params=ids, indices=ids)),
        raw.AddV2(x=ids, y=1),
    ]


def softmaxes(x, shape, dtype):
    def a():
        return x(*shape, low=-9, high=9, dtype=dtype)

    labels = x.ints(shape[-1], *shape[:-1])
    return [
        [nn.softmax(a()), nn.log_softmax(a()), nn.softmax(a(), 0), tf.log(nn.softmax(a(), 0))],
        nn.softmax_cross_entropy_with_logits_v2(nn.softmax(a()), a()),
        nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=a()),
    ]


add("movements", movements, "fdl?")
add("arrangements", arrangements, "fdi")
add("indices", indices)
add("softmaxes", softmaxes, [(3, 1), (1, 37), (2, 3, 5)], "fd")
