"""Checks that TensorFlow loads a CNN that Sluice built and trained, and that Sluice takes it back.

Run it with any Python that has TensorFlow 1.14 or later:

    python scripts/tensorflow_round_trip.py [build/bin]
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tensorflow
from google.protobuf import text_format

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


def run_in_sluice(programs: Path, folder: Path, *arguments: str) -> np.ndarray:
    flags = ["--feeds", "feeds.npz", "--fetch", OUTPUT, "--out", "out.npz"]
    subprocess.run([str(programs / "sluice"), "run", *arguments, *flags], cwd=folder, check=True)
    with np.load(folder / "out.npz") as results:
        return np.array(results[OUTPUT])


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = Path(__file__).parent.parent / "build" / "bin"
    parser.add_argument("programs", nargs="?", type=Path, default=default, help="Sluice's programs")
    programs = parser.parse_args().programs.resolve()
    with tempfile.TemporaryDirectory() as folder:
        round_trip(programs, Path(folder))
    print(f"TensorFlow {tensorflow.__version__} and Sluice agree")


if __name__ == "__main__":
    main()
