"""Benchmark workloads as TensorFlow 1 graphs, for timing one graph in TensorFlow and in Sluice.

A workload builds its graph, and returns the feeds and what one timed step runs. These are
of other kinds and sizes than those in workloads.py, and their inputs are random and dense.
"""

from __future__ import annotations

from typing import Any, Callable, Dict, Tuple

import numpy as np
import tensorflow

tf = tensorflow.compat.v1

Feeds = Dict[Any, Any]
Workload = Tuple[Feeds, Any]
RANDOM = np.random.RandomState(0)


def variable(*shape: int) -> Any:
    fan_in = int(np.prod(shape[:-1]))
    return tf.Variable(tf.truncated_normal(shape, stddev=fan_in**-0.5, seed=sum(shape)))


def dense(x: Any, units: int) -> Any:
    product = tf.matmul(x, variable(int(x.shape[-1]), units))
    return tf.nn.bias_add(product, tf.Variable(tf.zeros([units])))


def conv(x: Any, size: int, channels: int, stride: int = 1, padding: str = "SAME") -> Any:
    kernel = variable(size, size, int(x.shape[-1]), channels)
    product = tf.nn.conv2d(x, kernel, [1, stride, stride, 1], padding)
    return tf.nn.bias_add(product, tf.Variable(tf.zeros([channels])))


def pool(x: Any, size: int = 2, kind: Callable[..., Any] = tf.nn.max_pool) -> Any:
    return kind(x, [1, size, size, 1], [1, 2, 2, 1], "VALID")


def flatten(x: Any) -> Any:
    return tf.reshape(x, [-1, int(np.prod(x.shape.as_list()[1:]))])


def floats(feeds: Feeds, *shape: int) -> Any:
    x = tf.placeholder(tf.float32, [None, *shape[1:]])
    feeds[x] = RANDOM.randn(*shape).astype("f")
    return x


def integers(feeds: Feeds, limit: int, *shape: int) -> Any:
    x = tf.placeholder(tf.int32, [None, *shape[1:]])
    feeds[x] = RANDOM.randint(limit, size=shape).astype("i")
    return x


def classify(feeds: Feeds, logits: Any, batch: int, optimizer: Any = None) -> Workload:
    labels = integers(feeds, int(logits.shape[-1]), batch)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    return feeds, (optimizer or tf.train.AdamOptimizer(1e-4)).minimize(tf.reduce_mean(losses))


def perceptron(x: Any, widths: list[int], activation: Callable[[Any], Any]) -> Any:
    for width in widths[:-1]:
        x = activation(dense(x, width))
    return dense(x, widths[-1])


def wide_mlp_train() -> Workload:
    feeds: Feeds = {}
    logits = perceptron(floats(feeds, 200, 1000), [1000, 600, 100], tf.tanh)
    return classify(feeds, logits, 200, tf.train.MomentumOptimizer(1e-3, 0.9))


def narrow_mlp_train() -> Workload:
    feeds: Feeds = {}
    return classify(feeds, perceptron(floats(feeds, 32, 30), [64] * 5 + [3], tf.nn.relu), 32)


def mlp_infer_512() -> Workload:
    feeds: Feeds = {}
    return feeds, tf.nn.softmax(perceptron(floats(feeds, 512, 300), [500, 500, 40], tf.nn.elu))


def lenet_train() -> Workload:
    feeds: Feeds = {}
    h = floats(feeds, 100, 32, 32, 1)
    for channels in (6, 16):
        h = pool(tf.tanh(conv(h, 5, channels, padding="VALID")), kind=tf.nn.avg_pool)
    return classify(feeds, perceptron(flatten(h), [120, 84, 10], tf.tanh), 100)


def vgg_logits(h: Any) -> Any:
    for channels in (32, 64, 128):
        h = pool(tf.nn.relu(conv(tf.nn.relu(conv(h, 3, channels)), 3, channels)))
    return perceptron(flatten(h), [256, 10], tf.nn.relu)


def vgg_train() -> Workload:
    feeds: Feeds = {}
    return classify(feeds, vgg_logits(floats(feeds, 32, 32, 32, 3)), 32)


def vgg_infer_4() -> Workload:
    feeds: Feeds = {}
    return feeds, tf.nn.softmax(vgg_logits(floats(feeds, 4, 64, 64, 3)))


def odd_cnn_train() -> Workload:
    feeds: Feeds = {}
    h = pool(tf.nn.relu(conv(floats(feeds, 37, 45, 45, 3), 7, 20, 2)), 3)
    h = tf.nn.leaky_relu(conv(tf.nn.relu(conv(h, 3, 50)), 3, 70, 2))
    return classify(feeds, dense(flatten(h), 17), 37, tf.train.RMSPropOptimizer(1e-4))


def mobilenet_logits(x: Any) -> Any:
    h = tf.nn.relu6(conv(x, 3, 16, 2))
    for channels, stride in ((32, 1), (64, 2), (64, 1), (128, 2), (128, 1), (256, 2)):
        kernel = variable(3, 3, int(h.shape[-1]), 1)
        h = tf.nn.relu6(tf.nn.depthwise_conv2d(h, kernel, [1, stride, stride, 1], "SAME"))
        h = tf.nn.relu6(conv(h, 1, channels))
    return dense(tf.reduce_mean(h, [1, 2]), 100)


def mobilenet_infer_1() -> Workload:
    feeds: Feeds = {}
    return feeds, tf.nn.softmax(mobilenet_logits(floats(feeds, 1, 128, 128, 3)))


def mobilenet_train() -> Workload:
    feeds: Feeds = {}
    return classify(feeds, mobilenet_logits(floats(feeds, 16, 64, 64, 3)), 16)


def decoder_train() -> Workload:
    feeds: Feeds = {}
    h = tf.reshape(tf.nn.relu(dense(floats(feeds, 32, 100), 7 * 7 * 64)), [-1, 7, 7, 64])
    for size, channels in ((14, 32), (28, 1)):
        kernel = variable(5, 5, channels, int(h.shape[-1]))
        h = tf.tanh(tf.nn.conv2d_transpose(h, kernel, [32, size, size, channels], [1, 2, 2, 1]))
    loss = tf.reduce_mean(tf.square(h - floats(feeds, 32, 28, 28, 1)))
    return feeds, tf.train.AdamOptimizer(1e-4).minimize(loss)


def attention_train() -> Workload:
    batch, length, width, heads = 16, 64, 128, 4

    def by_head(x: Any) -> Any:
        return tf.transpose(tf.reshape(x, [-1, length, heads, width // heads]), [0, 2, 1, 3])

    def normalized(x: Any) -> Any:
        mean, variance = tf.nn.moments(x, [1], keep_dims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-5) * tf.Variable(tf.ones([width]))

    feeds: Feeds = {}
    h = tf.reshape(floats(feeds, batch, length, width), [-1, width])
    for _ in range(2):
        query, key, value = (by_head(dense(h, width)) for _ in range(3))
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * (width / heads) ** -0.5)
        mixed = tf.reshape(tf.transpose(tf.matmul(weights, value), [0, 2, 1, 3]), [-1, width])
        h = normalized(h + dense(mixed, width))
        h = normalized(h + perceptron(h, [4 * width, width], tf.nn.relu))
    return classify(feeds, dense(tf.reduce_mean(tf.reshape(h, [-1, length, width]), 1), 5), batch)


def text_cnn_train() -> Workload:
    feeds: Feeds = {}
    words = tf.nn.embedding_lookup(variable(10000, 128), integers(feeds, 10000, 64, 56))
    features = []
    for span in (3, 4, 5):
        h = tf.nn.conv2d(words[..., None], variable(span, 128, 1, 100), [1, 1, 1, 1], "VALID")
        features.append(tf.nn.max_pool(tf.nn.relu(h), [1, 57 - span, 1, 1], [1, 1, 1, 1], "VALID"))
    return classify(feeds, dense(flatten(tf.concat(features, 3)), 2), 64)


def embedding_train() -> Workload:
    feeds: Feeds = {}
    rows = tf.nn.embedding_lookup(variable(100000, 64), integers(feeds, 100000, 256, 10))
    logits = perceptron(tf.reduce_mean(rows, 1), [64, 20], tf.nn.relu)
    return classify(feeds, logits, 256, tf.train.AdagradOptimizer(0.01))


def gru_train() -> Workload:
    feeds: Feeds = {}
    gates, candidate = variable(50 + 200, 400), variable(50 + 200, 200)
    h = tf.zeros([20, 200])
    for x in tf.unstack(floats(feeds, 20, 35, 50), axis=1):
        reset, update = tf.split(tf.sigmoid(tf.matmul(tf.concat([x, h], 1), gates)), 2, 1)
        h = update * h + (1 - update) * tf.tanh(tf.matmul(tf.concat([x, reset * h], 1), candidate))
    return classify(feeds, dense(h, 10), 20)


def physics_train() -> Workload:
    feeds: Feeds = {}
    x, t = floats(feeds, 5000, 1), floats(feeds, 5000, 1)
    u = perceptron(tf.concat([x, t], 1), [20] * 6 + [1], tf.tanh)
    u_x, u_t = tf.gradients(u, [x, t])
    residual = u_t + u * u_x - 0.01 * tf.gradients(u_x, x)[0]
    return feeds, tf.train.AdamOptimizer(1e-4).minimize(tf.reduce_mean(tf.square(residual)))


class Lstm:
    """`BasicLSTMCell`, spelled out because TensorFlow no longer has it beside Keras 3."""

    def __init__(self, inputs: int, units: int) -> None:
        self.kernel = tf.Variable(tf.truncated_normal([inputs + units, 4 * units], 0, 0.05, seed=1))
        self.bias = tf.Variable(tf.zeros([4 * units]))
        self.state_size = (units, units)
        self.output_size = units

    def zero_state(self, batch_size: Any, dtype: Any) -> tuple[Any, ...]:
        return tuple(tf.zeros([batch_size, units], dtype) for units in self.state_size)

    def __call__(self, x: Any, state: tuple[Any, Any]) -> tuple[Any, tuple[Any, Any]]:
        c, h = state
        gates = tf.nn.bias_add(tf.matmul(tf.concat([x, h], 1), self.kernel), self.bias)
        i, j, f, o = tf.split(gates, 4, 1)
        c = c * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(j)
        h = tf.tanh(c) * tf.sigmoid(o)
        return h, (c, h)


def dynamic_lstm_train() -> Workload:
    """The step that rnn_bench.cc times, through `dynamic_rnn`."""
    if hasattr(tf, "disable_control_flow_v2"):  # Sluice reads loops only in TensorFlow 1's form.
        tf.disable_control_flow_v2()
    x = tf.placeholder(tf.float32, [None, 28, 28], name="x")
    y = tf.placeholder(tf.float32, [None, 10], name="y")
    outputs, _ = tf.nn.dynamic_rnn(Lstm(28, 128), x, dtype=tf.float32)
    weights = tf.Variable(tf.truncated_normal([128, 10], 0, 0.05, seed=2))
    logits = tf.matmul(outputs[:, -1], weights) + tf.Variable(tf.zeros([10]))
    loss = tf.losses.softmax_cross_entropy(y, logits)
    images = np.random.RandomState(0).rand(128, 28, 28).astype("f")
    feeds = {x: images, y: np.eye(10, dtype="f")[np.arange(128) % 10]}
    return feeds, tf.train.AdamOptimizer(1e-3).minimize(loss)


WORKLOADS = {
    name: function
    for name, function in list(globals().items())
    if name.endswith("_train") or "_infer_" in name
}
