"""Branches, loops, tensor arrays and recurrent networks. `x` makes inputs: see case.Inputs."""

from functools import partial

import tensorflow.compat.v1 as tf

CASES = {}


def case(*variants):
    """Lists the function once for each tuple of further arguments."""

    def add(build):
        for variant in variants or [()]:
            name = "_".join([build.__name__, *map(str, variant)])
            CASES[name] = partial(lambda rest, x: build(x, *rest), variant)

    return add


def repeat(count, body, *state, **options):
    """The state after `count` rounds of body(i, *state)."""

    def step(i, *rest):
        return [i + 1, *body(i, *rest)]

    return tf.while_loop(lambda i, *_: i < count, step, [0, *state], **options)[1:]


FLAGS = [(True,), (False,)]
COUNTS = [(0,), (1,), (4,)]


@case((True, True), (True, False), (False, True))
def nested_cond(x, p, q):
    a, b, p, q = x(3, 4), x(4), x.given(p), x.given(q)
    return tf.cond(
        p,
        lambda: tf.cond(q, lambda: (a * b, b), lambda: (tf.tanh(a), tf.ones([4]))),
        lambda: (a, tf.cond(q, lambda: tf.reduce_sum(a, 0), lambda: b * b)),
    )


@case((1,), (-1,))
def cond_on_data_changes_shape(x, sign):
    a = x(5, 3, low=0.1)
    y = tf.cond(sign * tf.reduce_sum(a) > 0, lambda: a[:2] * 2, lambda: tf.concat([a, a * a], 0))
    return y, tf.reduce_mean(y, 0), tf.shape(y)


@case((0,), (1,), (2,))
def case_of_three(x, which):
    a, k = x(3, 2), x.given(which, "i")
    pairs = [(tf.equal(k, 0), lambda: a * a), (tf.equal(k, 1), lambda: tf.exp(a))]
    return tf.case(pairs, default=lambda: -a, exclusive=True)


@case(*FLAGS)
def gather_in_cond(x, p):
    table, ids = x(6, 3), x.ints(6, 9)
    return tf.cond(x.given(p), lambda: tf.gather(table, ids), lambda: tf.gather(table * 2, ids[:4]))


@case()
def untaken_branch_would_fail(x):
    a, k = x(3, 2), x.given(7, "i")
    return tf.cond(k < tf.shape(a)[0], lambda: a[k], lambda: a[0] * a[1])


@case()
def untaken_branch_has_an_op_that_sluice_lacks(x):
    a = x(4, 4, 3, low=0)
    flag = tf.placeholder_with_default(False, [])
    return tf.cond(flag, lambda: tf.stop_gradient(tf.image.adjust_hue(a, 0.1)), lambda: a * a)


@case(*COUNTS)
def loop(x, n):
    w, c = x(3, 3), x(2, 3)
    return repeat(x.given(n, "i"), lambda i, a, b, d: [tf.tanh(b @ w), a, c], x(2, 3), x(2, 3), c)


@case(*COUNTS)
def triangle(x, n):
    w = x(3)

    def outer(i, a):
        scale = tf.cos(a)
        return repeat(i, lambda j, b: [tf.sin(b * w) + scale * tf.cast(j, "float32")], a)

    return repeat(x.given(n, "i"), outer, x(2, 3))


@case()
def three_deep(x):
    w = x(2)

    def level(depth, a):
        return repeat(2, lambda i, b: level(depth - 1, b + a), a) if depth else [tf.sin(a * w)]

    return level(3, x(2))


@case(("counter",), ("data",), ("fed",))
def cond_in_loop(x, on):
    w, u, p = x(3), x(3), x.given(False)

    def body(i, a):
        test = {"counter": tf.equal(i % 2, 0), "data": tf.reduce_sum(a) > 0, "fed": p}[on]
        return [tf.cond(test, lambda: tf.sin(a) * w - 1, lambda: a * a * u + 0.7)]

    return repeat(5, body, x(2, 3))


@case(*FLAGS)
def loop_in_cond(x, p):
    a, w = x(2, 3), x(3)
    return tf.cond(x.given(p), lambda: repeat(3, lambda i, b: [b * w + a], a)[0], lambda: a * w)


@case()
def loop_in_cond_in_loop(x):
    w = x(3)

    def body(i, a):
        def inner():
            return repeat(i, lambda j, b: [tf.tanh(b * w + a)], a)[0]

        return [tf.cond(i % 2 > 0, inner, lambda: a + w)]

    return repeat(5, body, x(2, 3))


@case()
def loop_until_converged(x):
    a = x(4, low=1, high=9)
    return tf.while_loop(
        lambda r: tf.reduce_max(abs(r * r - a)) > 1e-2, lambda r: (r + a / r) / 2, [a]
    )


@case()
def loop_with_limit(x):
    w = x(3)
    return tf.while_loop(lambda a: True, lambda a: a * w + 1, [x(3)], maximum_iterations=4)


@case()
def loops_in_a_row(x):
    w = x(3)
    n, a = repeat(3, lambda i, n, a: [n + i, a * w], 1, x(3))
    return repeat(n, lambda i, b: [tf.sin(b) + tf.stop_gradient(b) * a], a)


@case(*COUNTS)
def growing(x, n):
    w = x(3)
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 3])]

    def body(i, a):
        return [tf.concat([a, tf.reduce_mean(a * w, 0, keepdims=True), a[:1] * a[-1:]], 0)]

    return repeat(x.given(n, "i"), body, x(2, 3), shape_invariants=shapes)


@case()
def shrinking(x):
    shapes = [tf.TensorShape([None])]
    return tf.while_loop(lambda a: tf.size(a) > 2, lambda a: a[1:] * a[:-1] + 0.5, [x(6)], shapes)


@case()
def slices_in_loop(x):
    a, ids = x(5, 3), x.ints(5, 5)

    def body(i, total):
        return [total * a[i] + tf.reduce_sum(a[: i + 1], 0) + tf.gather(a, ids[i])]

    return repeat(5, body, x(3, whole=True))


@case()
def mask_in_loop(x):
    a = x(12)
    return repeat(3, lambda i, t: [t + tf.reduce_sum(tf.boolean_mask(a, a > t) ** 2) / 9], x())


@case()
def convolution_in_loop(x):
    w = x(3, 3, 4, 4)

    def body(i, a):
        y = tf.nn.relu(tf.nn.conv2d(a, w, [1] * 4, "SAME"))
        return [tf.nn.avg_pool(y, 2, 1, "SAME") / 2]

    return repeat(3, body, x(9, 7, 6, 4))


@case()
def dropout_in_loop(x):
    def body(i, a):
        return [tf.sin(tf.nn.dropout(a, rate=0.3)) + 0.1]

    return repeat(4, body, x(6, 5), parallel_iterations=1)


@case((1,), (4,))
def map_fn(x, n):
    w = x(3, 2)
    kinds = (tf.float32, tf.int64)
    return tf.map_fn(lambda e: (e[0] @ w * e[1], tf.argmax(e[0])), (x(n, 2, 3), x(n)), kinds)


@case()
def nested_map(x):
    w = x(3)
    return tf.map_fn(lambda r: tf.map_fn(lambda e: e * w + r[0], r), x(4, 2, 3))


@case(*FLAGS)
def scan(x, reverse):
    w = x(3, 3)
    start = (x(2, 3), x())
    return tf.scan(
        lambda s, e: (tf.tanh(s[0] @ w + e), s[1] * e[0, 0]), x(5, 2, 3), start, reverse=reverse
    )


@case()
def folds(x):
    a = x(5, 3)
    return tf.foldl(lambda s, e: s * e + 1, a), tf.foldr(lambda s, e: tf.sin(s) - e, a, a[0])


@case()
def array_grows(x):
    a = x(3)
    empty = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    (rows,) = repeat(x.given(4, "i"), lambda i, t: [t.write(i, a * a[i % 3])], empty)
    return rows.stack(), rows.size()


@case()
def array_read_back(x):
    rows = tf.TensorArray(tf.float32, 6, clear_after_read=False).write(0, x(3)).write(1, x(3))
    (rows,) = repeat(4, lambda i, t: [t.write(i + 2, t.read(i) * t.read(i + 1) + 1)], rows)
    return rows.gather([5, 0, 3]), rows.read(3)


@case()
def array_scatter(x):
    rows = tf.TensorArray(tf.float64, 5, clear_after_read=False)
    rows = rows.scatter([3, 0, 1], x(3, 2, dtype="d"))
    return rows.read(0), rows.gather([1, 3]), rows.stack()


@case()
def array_concat(x):
    a = x(4, 3)
    empty = tf.TensorArray(tf.float32, 3, infer_shape=False)
    return repeat(3, lambda i, t: [t.write(i, tf.sin(a[: i + 1]))], empty)[0].concat()


@case()
def array_split(x):
    rows = tf.TensorArray(tf.float32, 3, infer_shape=False).split(x(6, 2), [1, 3, 2])
    return rows.read(1) * rows.read(0), rows.read(2)


@case(*FLAGS)
def counter_in_loop(x, resource):
    v, a = x.variable(3, use_resource=resource), x(3)

    def body(i):
        with tf.control_dependencies([tf.assign_add(v, tf.stop_gradient(a) * tf.to_float(i))]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < 4, body, [0], None, 1)]):
        return v.read_value() + 0


@case()
def read_after_write_in_loop(x):
    v = x.variable(3, use_resource=True)

    def body(i, total):
        with tf.control_dependencies([v.assign(tf.sin(total))]):
            return [total + v.read_value()]

    return repeat(4, body, tf.stop_gradient(x(3, whole=True)), parallel_iterations=1)


@case((True, True), (True, False), (False, True), (False, False))
def write_in_branch(x, p, resource):
    v, a = x.variable(4, 3, use_resource=resource), tf.stop_gradient(x(2, 3))

    def after(write):
        with tf.control_dependencies([write]):
            return tf.constant(1.0)

    done = tf.cond(
        x.given(p), lambda: after(tf.scatter_add(v, [3, 1], a)), lambda: after(v.assign_sub(v * v))
    )
    with tf.control_dependencies([done]):
        return v.read_value() + 0


@case()
def assert_in_loop(x):
    def body(i, a):
        with tf.control_dependencies([tf.assert_less(a, 9.0), tf.assert_rank(a, 1)]):
            return [a * a]

    return repeat(3, body, x(3))


@case()
def sampling_with_growing_past(x):
    table, shapes = x(9, 4), [tf.TensorShape(s) for s in ([], [None, None], [None, None, 4])]

    def body(i, tokens, past):
        past = tf.concat([past, tf.gather(table, tokens[:, -1:])], 1)
        mixed = tf.nn.softmax(tf.matmul(past[:, -1:], past, transpose_b=True)) @ past
        choice = tf.nn.top_k(tf.matmul(mixed[:, 0], table, transpose_b=True), 2).indices[:, 1:]
        return [tf.concat([tokens, choice], 1), past]

    return repeat(5, body, x.ints(9, 3, 2), tf.zeros([3, 0, 4]), shape_invariants=shapes)


@case()
def second_derivative_of_cond(x):
    a = x(4)
    return tf.gradients(tf.cond(a[0] < 2, lambda: tf.sin(a) * a, lambda: a), a)


@case()
def gradient_inside_loop(x):
    w = x(3, 3)

    def body(i, a):
        return [a - 0.3 * tf.gradients(tf.sin(a @ w) ** 2, a)[0]]

    return repeat(3, body, x(2, 3))


@case()
def jacobian_by_rows(x):
    a = x(4, whole=True)
    y = tf.sin(a * tf.reduce_sum(a))
    return tf.map_fn(lambda i: tf.gradients(y[i], a)[0], tf.range(4), tf.float32, back_prop=False)


@case()
def hessian(x):
    a = x(4, whole=True)
    return tf.stop_gradient(tf.hessians(tf.reduce_sum(tf.sin(a)) ** 2, a)[0])


@case()
def ragged_rows(x):
    def mean(pair):
        return tf.cond(pair[1] > 0, lambda: tf.reduce_mean(pair[0][: pair[1]] ** 2), lambda: 0.0)

    return tf.map_fn(mean, (x(5, 6), x.given([3, 0, 6, 1, 3], "i")), tf.float32)


@case()
def long_loop(x):
    w = x(3)
    return repeat(x.given(1500, "i"), lambda i, a: [a + tf.sin(a * w) / 999], x(3))


@case()
def array_filled_until_small(x):
    def body(i, a, rows):
        return i + 1, tf.sin(a) * 0.6, rows.write(i, a)

    start = [0, x(3, low=0.5), tf.TensorArray(tf.float32, 0, dynamic_size=True)]
    return tf.while_loop(lambda i, a, rows: a[0] > 0.05, body, start)[2].stack()


@case()
def inner_loop_on_data(x):
    w = x(low=0.4, high=0.7)
    return tf.map_fn(lambda e: tf.while_loop(lambda a: a > 0.2, lambda a: a * w, [e]), x(6))


@case()
def loop_differentiated_twice_over(x):
    a, w = x(3), x(3)
    y = tf.scan(lambda s, e: tf.tanh(s * w + e), tf.stack([a, a * a, -a]))
    return [tf.stop_gradient(tf.gradients(z, w)[0]) for z in (y, y * y)]


@case()
def loop_on_unknown_rank(x):
    a, w = (tf.placeholder_with_default(value, None) for value in (x(2, 3), x(3)))
    return repeat(3, lambda i, b: [tf.sin(b * w)], a)


@case()
def loop_variable_broadens(x):
    w, shapes = x(2, 3), [tf.TensorShape([]), tf.TensorShape(None)]
    # Our gradient builder takes the rank of an imported loop's variable to be fixed.
    return tf.stop_gradient(repeat(3, lambda i, a: [tf.sin(a) * w], x(), shape_invariants=shapes))


@case(*FLAGS)
def variable_starts_a_loop(x, resource):
    v, w = x.variable(3, use_resource=resource), x(3, whole=True)
    return repeat(3, lambda i, a: [a * w + v], v)


@case()
def variable_grows_in_loop(x):
    v = tf.Variable([1.0], validate_shape=False, use_resource=False)

    def body(i):
        longer = tf.concat([v.read_value(), [tf.to_float(i)]], 0)
        with tf.control_dependencies([tf.assign(v, longer, validate_shape=False)]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < 1, body, [0], None, 1)]):
        return v.read_value() + 0


@case()
def write_in_branch_in_loop(x):
    v, a = x.variable(3, use_resource=True), tf.stop_gradient(x(6, 3))

    def body(i):
        done = tf.cond(a[i, 0] > 0, lambda: tf.group(v.assign(v * a[i] + 1)), tf.no_op)
        with tf.control_dependencies([done]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < 6, body, [0], None, 1)]):
        return v.read_value()


@case()
def batch_norm_in_loop(x):
    scale, offset = x(3), x(3)
    return repeat(
        2, lambda i, a: [tf.sin(tf.nn.fused_batch_norm(a, scale, offset)[0])], x(4, 2, 2, 3)
    )


@case()
def flags_and_indices_in_arrays(x):
    def best(row):
        top = tf.nn.top_k(row, 2)
        return top.values, top.indices, row > 0, tf.unique(tf.to_int32(row * 2))[1]

    return tf.map_fn(best, x(3, 5), (tf.float32, tf.int32, tf.bool, tf.int32))


def constant_start(x):
    def initializer(shape, dtype=None, partition_info=None):
        return x.random.uniform(-0.5, 0.5, shape).astype("f")

    return initializer


def make_cell(kind):
    cells = tf.nn.rnn_cell
    return {
        "rnn": lambda: cells.BasicRNNCell(5),
        "gru": lambda: cells.GRUCell(5),
        "lstm": lambda: cells.LSTMCell(5, use_peepholes=True, num_proj=3, cell_clip=0.6),
        "stack": lambda: cells.MultiRNNCell(
            [cells.BasicLSTMCell(5), cells.ResidualWrapper(cells.GRUCell(5))]
        ),
    }[kind]()


@case(("rnn", False), ("gru", True), ("lstm", False), ("stack", True))
def dynamic_rnn(x, kind, resource):
    with tf.variable_scope("net", initializer=constant_start(x), use_resource=resource):
        lengths = x.given([6, 0, 3, 1], "i")
        return tf.nn.dynamic_rnn(make_cell(kind), x(4, 7, 2), lengths, dtype=tf.float32)


@case(*FLAGS)
def bidirectional(x, time_major):
    with tf.variable_scope("net", initializer=constant_start(x)):
        cells, lengths = map(make_cell, ["gru", "lstm"]), x.given([4, 2, 3, 1], "l")
        return tf.nn.bidirectional_dynamic_rnn(
            *cells, x(4, 4, 2), lengths, dtype=tf.float32, time_major=time_major
        )


@case()
def static_rnn_with_lengths(x):
    with tf.variable_scope("net", initializer=constant_start(x)):
        steps, lengths = tf.unstack(x(3, 5, 2), axis=1), x.given([4, 2, 3], "i")
        return tf.nn.static_rnn(make_cell("gru"), steps, dtype=tf.float32, sequence_length=lengths)


@case((0, 0), (1, 0), (9, 2))
def rnn_with_odd_lengths(x, *lengths):
    with tf.variable_scope("net", initializer=constant_start(x)):
        cell, start = make_cell("gru"), x(2, 5)
        steps = tf.placeholder_with_default(x(2, 3, 2), [None, None, 2])
        return tf.nn.dynamic_rnn(cell, steps, x.given(lengths, "i"), start)


@case()
def rnn_with_dropout(x):
    with tf.variable_scope("net", initializer=constant_start(x)):
        cell = tf.nn.rnn_cell.DropoutWrapper(make_cell("lstm"), x.given(0.7, "f"), 0.8, 0.9)
        return tf.nn.dynamic_rnn(cell, x(3, 5, 2), dtype=tf.float32, parallel_iterations=1)


@case()
def raw_rnn(x):
    cell, first, lengths = make_cell("gru"), x(3, 5), x.given([2, 4, 1], "i")

    def step(time, output, state, _):
        if output is None:
            return time >= lengths, first, cell.zero_state(3, tf.float32), None, None
        return time >= lengths, output * 2, state, output, None

    with tf.variable_scope("net", initializer=constant_start(x)):
        outputs, state, _ = tf.nn.raw_rnn(cell, step)
    return outputs.stack(), state
