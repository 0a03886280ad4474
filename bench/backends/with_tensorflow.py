"""TensorFlow 1.14 and 2.x, in graph mode. Sluice runs the graphs that are built here."""

import runpy
from pathlib import Path
from typing import Any, Callable, Dict, List, Tuple

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from backends import CONV_BIAS, CONV_STDDEV, DENSE_STDDEV, Layer, Layers
from measuring import Batch, Step
from workloads import Workload

# The values of the placeholders, and the op or tensor that a step runs.
Request = Tuple[Dict[Any, Any], Any]

OPTIMIZERS = {
    "sgd": tf.train.GradientDescentOptimizer,
    "momentum": lambda rate: tf.train.MomentumOptimizer(rate, 0.9),
    "rmsprop": tf.train.RMSPropOptimizer,
    "adam": tf.train.AdamOptimizer,
}


def configure(mode: str) -> None:
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_eager_execution()
    # Reference variables are the faster kind, but XLA can't compile them.
    if mode != "xla":
        tf.disable_resource_variables()


def weights(stddev: float, *shape: int) -> Any:
    return tf.Variable(tf.truncated_normal(shape, stddev=stddev, seed=sum(shape)))


class TensorFlowLayers(Layers):
    def __init__(self, training: bool) -> None:
        super().__init__(training)
        self.feeds: Dict[Any, Any] = {}

    def feed(self, name: str, value: Any) -> Any:
        shape = [None, *value.shape[1:]] if value.shape else []
        placeholder = tf.placeholder(value.dtype, shape, name)
        self.feeds[placeholder] = value
        return placeholder

    def dense(self, inputs: int, units: int, stddev: float = DENSE_STDDEV) -> Layer:
        w, b = weights(stddev, inputs, units), tf.Variable(tf.zeros([units]))
        return lambda x: tf.matmul(x, w) + b

    def conv(
        self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = True
    ) -> Layer:
        w = weights(CONV_STDDEV, size, size, inputs, outputs)

        def apply(x: Any) -> Any:
            y = tf.nn.conv2d(x, w, [1, stride, stride, 1], "SAME")
            return y + tf.Variable(tf.constant(CONV_BIAS, shape=[outputs])) if bias else y

        return apply

    def image(self, height: int, width: int, channels: int) -> Layer:
        return lambda x: x if len(x.shape) == 4 else tf.reshape(x, [-1, height, width, channels])

    def max_pool(self) -> Layer:
        return lambda x: tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")

    def flatten(self) -> Layer:
        return lambda x: tf.reshape(x, [-1, x.shape[1:].num_elements()])

    def relu(self) -> Layer:
        return tf.nn.relu

    def sigmoid(self) -> Layer:
        return tf.sigmoid

    def training_dropout(self, keep: float) -> Layer:
        keep_prob = self.feed("keep_prob", np.float32(keep))
        return lambda x: tf.nn.dropout(x, rate=1 - keep_prob, seed=1)

    def batch_norm(self, channels: int) -> Layer:
        scale, offset = tf.Variable(tf.ones([channels])), tf.Variable(tf.zeros([channels]))
        return lambda x: tf.nn.fused_batch_norm(x, scale, offset)[0]

    def image_mean(self) -> Layer:
        return lambda x: tf.reduce_mean(x, [1, 2])

    def lstm(self, steps: int, inputs: int, units: int) -> Layer:
        w = weights(DENSE_STDDEV, inputs + units, 4 * units)
        b = tf.Variable(tf.zeros([4 * units]))

        def apply(x: Any) -> Any:
            output = cell = tf.zeros([tf.shape(x)[0], units])
            for row in tf.unstack(tf.reshape(x, [-1, steps, inputs]), axis=1):
                gates = tf.nn.bias_add(tf.matmul(tf.concat([row, output], 1), w), b)
                admit, news, keep, show = tf.split(gates, 4, 1)
                cell = cell * tf.sigmoid(keep + 1.0) + tf.sigmoid(admit) * tf.tanh(news)
                output = tf.tanh(cell) * tf.sigmoid(show)
            return output

        return apply


def build(workload: Workload, batch: Batch) -> Request:
    net = TensorFlowLayers(training=workload.optimizer is not None)
    x = net.feed("x", batch.examples)
    result = workload.model(net)(x)
    if workload.optimizer is None:
        return net.feeds, tf.nn.softmax(result)
    if workload.reconstructs:
        losses = tf.square(x - result)
    else:
        labels = tf.stop_gradient(net.feed("y", batch.labels))
        losses = tf.nn.softmax_cross_entropy_with_logits_v2(labels=labels, logits=result)
    kind, rate = workload.optimizer
    return net.feeds, OPTIMIZERS[kind](rate).minimize(tf.reduce_mean(losses))


def scalar_add() -> Request:
    net = TensorFlowLayers(training=False)
    return net.feeds, net.feed("a", np.float32(5)) + net.feed("b", np.float32(2))


def read_workloads(path: Path) -> Dict[str, Callable[[], Request]]:
    """The table WORKLOADS of a Python file, whose functions each build a graph."""
    return runpy.run_path(str(path))["WORKLOADS"]


def session_step(session: Any, feeds: Dict[Any, Any], wanted: List[Any]) -> Step:
    """Calls the session without `run`'s handling of feeds and fetches, which is slow."""
    options = CallableOptions(
        feed=[placeholder.name for placeholder in feeds],
        fetch=[each.name for each in wanted if not isinstance(each, tf.Operation)],
        target=[each.name for each in wanted if isinstance(each, tf.Operation)],
    )
    call = session._make_callable_from_options(options)
    values = [np.asarray(value) for value in feeds.values()]
    return lambda: call(*values)


def graph_step(make_request: Callable[[], Request]) -> Step:
    with tf.Graph().as_default():
        feeds, target = make_request()
        session = tf.Session()
        session.run(tf.global_variables_initializer())
    return session_step(session, feeds, [target])


def export(feeds: Dict[Any, Any], wanted: List[Any], folder: Path) -> List[str]:
    """Writes the default graph and its feeds, and returns the arguments of `sluice bench`."""
    graph, arrays = folder / "graph.pb", folder / "feeds.npz"
    arguments = [str(graph), "--feeds", str(arrays)]
    arguments += ["--setup", tf.global_variables_initializer().name]
    for each in wanted:
        arguments += ["--target" if isinstance(each, tf.Operation) else "--fetch", each.name]
    folder.mkdir(parents=True, exist_ok=True)
    graph.write_bytes(tf.get_default_graph().as_graph_def().SerializeToString())
    np.savez(str(arrays), **{placeholder.name: value for placeholder, value in feeds.items()})
    return arguments


def export_graph(make_request: Callable[[], Request], folder: Path) -> List[str]:
    with tf.Graph().as_default():
        feeds, target = make_request()
        return export(feeds, [target], folder)
