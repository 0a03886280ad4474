"""Checks that models go from Sluice to TensorFlow and back: a CNN, and an LSTM with control flow.

Run it with any Python that has TensorFlow 1.14 or later:

    python scripts/tensorflow_round_trip.py [build/bin]
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow
from google.protobuf import text_format  # type: ignore[import]

tf = tensorflow.compat.v1
OUTPUT = "probabilities:0"


def check(title: str, actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg=title)
    print(f"{title}: the same, to within {np.abs(actual - expected).max():.1e}")


def load_frozen(path: Path) -> None:
    graph_def = tf.GraphDef()
    if path.suffix == ".pbtxt":
        text_format.Parse(path.read_text(), graph_def)
    else:
        graph_def.ParseFromString(path.read_bytes())
    tf.import_graph_def(graph_def, name="")


def run_in_sluice(programs: Path, folder: Path, *arguments: str, fetch: str = OUTPUT) -> np.ndarray:
    flags = ["--feeds", "feeds.npz", "--fetch", fetch, "--out", "out.npz"]
    subprocess.run([str(programs / "sluice"), "run", *arguments, *flags], cwd=folder, check=True)
    with np.load(folder / "out.npz") as results:
        return np.array(results[fetch])


def round_trip(programs: Path, folder: Path) -> None:
    subprocess.run([str(programs / "export_to_tensorflow"), f"--out_dir={folder}"], check=True)
    feeds = dict(np.load(folder / "feeds.npz"))
    expected = np.load(folder / "probabilities.npy")
    accuracy = np.mean(expected.argmax(axis=1) == feeds["labels:0"])
    if accuracy < 0.9:
        raise SystemExit(f"The model has not learned: its accuracy is {accuracy}")
    images = {"images:0": feeds["images:0"]}

    for name in ["frozen.pb", "frozen.pbtxt"]:
        with tf.Graph().as_default(), tf.Session() as sess:
            load_frozen(folder / name)
            check(name, sess.run(OUTPUT, images), expected)

    with tf.Graph().as_default(), tf.Session() as sess:
        model = tf.saved_model.loader.load(sess, ["serve"], str(folder / "saved_model"))
        output = model.signature_def["serving_default"].outputs["probabilities"].name
        check("SavedModel", sess.run(output, images), expected)

    with tf.Graph().as_default(), tf.Session() as sess:
        saver = tf.train.import_meta_graph(str(folder / "model.ckpt.meta"))
        saver.restore(sess, tf.train.latest_checkpoint(str(folder)))
        check("meta graph and checkpoint", sess.run(OUTPUT, images), expected)

        for _ in range(3):
            sess.run("train", feeds)
        trained = sess.run(OUTPUT, images)
        saver.save(sess, str(folder / "theirs.ckpt"))

    steps = ["--target", "train", "--steps", "3"]
    check(
        "three more steps in each", run_in_sluice(programs, folder, "model.ckpt", *steps), trained
    )
    check(
        "TensorFlow's checkpoint of that", run_in_sluice(programs, folder, "theirs.ckpt"), trained
    )


def build_recurrent_model() -> None:
    """The model that examples/resume_from_tensorflow.cc rebuilds."""
    cells = tf.nn.rnn_cell
    images = tf.placeholder(tf.float32, [None, None, 6, 1], "images")
    labels = tf.placeholder(tf.int32, [None], "labels")
    lengths = tf.placeholder(tf.int32, [None], "lengths")
    training = tf.placeholder_with_default(False, [], "training")
    hidden = tf.layers.conv2d(images, 4, 3, padding="same", use_bias=False)
    hidden = tf.nn.relu(tf.layers.batch_normalization(hidden, momentum=0.5, training=training))
    rows = tf.reshape(hidden, [tf.shape(images)[0], -1, 24])
    first = cells.LSTMCell(8, use_peepholes=True, cell_clip=0.5, num_proj=5, proj_clip=0.2)
    stack = [first, cells.BasicLSTMCell(6), cells.GRUCell(6), cells.BasicRNNCell(4)]
    outputs, state = tf.nn.dynamic_rnn(cells.MultiRNNCell(stack), rows, lengths, dtype=tf.float32)
    logits = tf.layers.dense(tf.concat([tf.reduce_mean(outputs, 1), state[1].h], 1), 3)
    tf.nn.softmax(logits, name="probabilities")
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        tf.train.AdamOptimizer(0.01).minimize(loss, name="train")


def recurrent_round_trip(programs: Path, folder: Path) -> None:
    random = np.random.RandomState(0)
    feeds: dict[str, Any] = {
        "images:0": random.randn(8, 5, 6, 1).astype(np.float32),
        "labels:0": random.randint(3, size=8).astype(np.int32),
        "lengths:0": random.randint(5, size=8).astype(np.int32),
    }
    np.savez(folder / "feeds.npz", **feeds)

    def train(sess: Any) -> np.ndarray:
        for _ in range(3):
            sess.run("train", {**feeds, "training:0": True})
        return np.array(sess.run(OUTPUT, feeds))

    with tf.Graph().as_default(), tf.Session() as sess:
        tf.set_random_seed(1)
        build_recurrent_model()
        sess.run(tf.global_variables_initializer())
        restored = train(sess)
        tf.train.Saver().save(sess, str(folder / "theirs.ckpt"))
        resumed = train(sess)
        trained_on = train(sess)

    subprocess.run([str(programs / "resume_from_tensorflow"), f"--dir={folder}"], check=True)
    ours = dict(np.load(folder / "results.npz"))
    check("Python's checkpoint in the model rebuilt in C++", ours["restored"], restored)
    check("three more steps from its slots", ours[OUTPUT], resumed)

    with tf.Graph().as_default(), tf.Session() as sess:
        saver = tf.train.import_meta_graph(str(folder / "ours.ckpt.meta"))
        saver.restore(sess, str(folder / "ours.ckpt"))
        for name in [OUTPUT, "saliency:0", "nested:0", "nested_gradient:0"]:
            if not np.abs(ours[name]).max() > 1e-3:
                raise SystemExit(f"{name} is too near zero to tell anything")
            check(f"{name} of our graph in TensorFlow", sess.run(name, feeds), ours[name])
            again = run_in_sluice(programs, folder, "ours.ckpt", fetch=name)
            check(f"{name} of our graph, loaded again", again, ours[name])
        check("TensorFlow training through our backward loop", train(sess), trained_on)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = Path(__file__).parent.parent / "build" / "bin"
    parser.add_argument("programs", nargs="?", type=Path, default=default, help="Sluice's programs")
    programs = parser.parse_args().programs.resolve()
    with tempfile.TemporaryDirectory() as folder:
        round_trip(programs, Path(folder))
    if tensorflow.__version__.startswith("1."):
        with tempfile.TemporaryDirectory() as folder:
            recurrent_round_trip(programs, Path(folder))
    else:
        print("The LSTM is skipped: it needs TensorFlow 1's layers and cells")
    print(f"TensorFlow {tensorflow.__version__} and Sluice agree")


if __name__ == "__main__":
    main()
