"""Benchmark workloads as TensorFlow 1 graphs, for timing one graph in TensorFlow and in Sluice.

A workload builds its graph, and returns the feeds and what one timed step runs.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow

tf = tensorflow.compat.v1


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


def dynamic_lstm_train() -> tuple[dict[Any, Any], Any]:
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


WORKLOADS = {f.__name__: f for f in (dynamic_lstm_train,)}
