"""The peers' half of interfaces.py: the jobs of interfaces_bench.cc, and the files they read.

A job takes the scale, works in the current folder, and gives the microseconds of its timed part.
"""

import gzip
import struct
import sys
import time
from pathlib import Path
from typing import Any, Callable, Dict

import numpy as np
import scipy.io
import tensorflow.compat.v1 as tf
from tensorflow import keras

from backends.with_tensorflow import export
from programs import output_of

LAYERS = 20
WIDTH = 64
SAVED_FLOATS = 10_000_000
SUMMARIES = 100
TABLE_SHAPE = (50_000, 20)

Job = Callable[[int], float]


def microseconds_of(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return 1e6 * (time.perf_counter() - start)


def in_new_graph(job: Job) -> Job:
    def run(scale: int) -> float:
        with tf.Graph().as_default():
            return job(scale)

    return run


def variable(value: Any) -> Any:
    return tf.Variable(value, use_resource=False)


def perceptron_loss(scale: int) -> Any:
    x = tf.placeholder(tf.float32, [None, WIDTH], "x")
    for _ in range(LAYERS * scale):
        kernel = variable(tf.random_uniform([WIDTH, WIDTH], -0.2, 0.2))
        x = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, kernel), variable(tf.zeros([WIDTH]))))
    return tf.reduce_mean(tf.square(x))


def build(scale: int) -> float:
    return microseconds_of(lambda: perceptron_loss(scale))


def gradients(scale: int) -> float:
    loss = perceptron_loss(scale)
    return microseconds_of(lambda: tf.train.AdamOptimizer().compute_gradients(loss))


def first_run(scale: int) -> float:
    train = tf.train.AdamOptimizer().minimize(perceptron_loss(scale))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return microseconds_of(lambda: session.run(train, {"x:0": np.zeros((32, WIDTH), "f")}))


def import_model(scale: int) -> float:
    return microseconds_of(lambda: tf.train.import_meta_graph("model.meta"))


def checkpoint(scale: int, restores: bool) -> float:
    variable(tf.random_uniform([scale, SAVED_FLOATS]))
    saver, path = tf.train.Saver(), "saved/model.ckpt"
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        saving = microseconds_of(lambda: saver.save(session, path))
        return microseconds_of(lambda: saver.restore(session, path)) if restores else saving


def read_idx() -> Any:
    with gzip.open("images.idx.gz") as file:
        return np.frombuffer(file.read(), np.uint8, offset=12).reshape(-1, 784)


def images() -> Any:
    return np.load("images.npy").astype("f") / 255


def labels() -> Any:
    return np.eye(10, dtype="f")[np.load("labels.npy")]


def next_batch(scale: int) -> float:
    x, y = images(), labels()

    def two_epochs() -> None:
        for _ in range(2):
            for rows in np.random.permutation(len(x)).reshape(-1, 100):
                x.take(rows, 0), y.take(rows, 0)

    return microseconds_of(two_epochs)


def classifier() -> Any:
    layers = [keras.layers.Dense(256, "relu"), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input([784]), *layers])
    model.compile("adam", "categorical_crossentropy")
    return model


def fit(scale: int) -> float:
    x, y, model = images(), labels(), classifier()
    return microseconds_of(lambda: model.fit(x, y, batch_size=128, verbose=0))


def predict(scale: int) -> float:
    x, model = images(), classifier()
    # Keras's default of 32 examples at a time would be several times slower.
    return microseconds_of(lambda: model.predict(x, batch_size=2048, verbose=0))


def summaries(scale: int) -> float:
    weights = variable(tf.random_normal([784, 256]))
    tf.summary.scalar("mean", tf.reduce_mean(weights))
    tf.summary.histogram("weights", weights)
    tf.summary.image("picture", tf.reshape(weights, [-1, 28, 28, 1]))
    merged = tf.summary.merge_all()
    with tf.Session() as session, tf.summary.FileWriter("saved") as writer:
        session.run(tf.global_variables_initializer())

        def write() -> None:
            for step in range(SUMMARIES * scale):
                writer.add_summary(session.run(merged), step)
            writer.flush()

        return microseconds_of(write)


def reading(reader: Callable[[], Any]) -> Job:
    return lambda scale: microseconds_of(reader)


JOBS: Dict[str, Job] = {
    "build": in_new_graph(build),
    "gradients": in_new_graph(gradients),
    "first_run": in_new_graph(first_run),
    "import_model": in_new_graph(import_model),
    "save": in_new_graph(lambda scale: checkpoint(scale, restores=False)),
    "restore": in_new_graph(lambda scale: checkpoint(scale, restores=True)),
    "read_idx": reading(read_idx),
    "read_npy": reading(lambda: np.load("images.npy")),
    "read_npz": reading(lambda: np.load("images.npz")["images"]),
    "read_mat": reading(lambda: scipy.io.loadmat("images.mat")),
    "read_csv": reading(lambda: np.loadtxt("table.csv", delimiter=",")),
    "next_batch": next_batch,
    "fit": fit,
    "predict": predict,
    "summaries": in_new_graph(summaries),
    # The peer only starts, where the command also loads a model and runs it.
    "command": reading(lambda: output_of([sys.executable, "-c", "import tensorflow"])),
}


def write_models(scale: int) -> list[str]:
    """Gives the arguments with which the `sluice` command runs the model."""
    with tf.Graph().as_default() as graph:
        loss = perceptron_loss(scale)
        tf.train.AdamOptimizer().minimize(loss)
        tf.train.Saver().export_meta_graph("model.meta")
        feeds = {graph.get_tensor_by_name("x:0"): np.zeros((32, WIDTH), "f")}
        return export(feeds, [loss], Path.cwd())


def write_data(scale: int, pixels: Any, digits: Any) -> None:
    pixels = np.tile(pixels, (scale, 1))
    np.save("images.npy", pixels)
    np.save("labels.npy", np.tile(digits, scale))
    np.savez_compressed("images.npz", images=pixels)
    scipy.io.savemat("images.mat", {"images": pixels}, do_compression=True)
    with gzip.open("images.idx.gz", "wb", compresslevel=6) as file:
        file.write(struct.pack(">3i", 0x0802, *pixels.shape) + pixels.tobytes())
    table = np.random.RandomState(0).randn(TABLE_SHAPE[0] * scale, TABLE_SHAPE[1])
    np.savetxt("table.csv", table, "%.6f", ",")
