"""Usage: generate.py FOLDER [PATTERN]

Writes the cases whose `suite/name` matches PATTERN, with TensorFlow's answers. TensorFlow 1.14 is
the reference. TensorFlow 2 writes those that it can still build, with version 1 control flow.
"""

import re
import shutil
import sys
from pathlib import Path

import control_cases
import idiom_cases
import model_cases
import tensorflow.compat.v1 as tf
from case import Inputs, write_function, write_model

import op_cases

# The cases, their writer, and for each variant how many leading sizes its placeholders hide.
SUITES = {
    "ops": (op_cases.CASES, write_function, [0, 9]),
    "idioms": (idiom_cases.CASES, write_function, [1]),
    "control": (control_cases.CASES, write_function, [0, 1]),
    "train": (model_cases.UPDATES, write_model, [1]),
    "models": (model_cases.MODELS, write_model, [1]),
}


def main(root, pattern=""):
    tf.disable_eager_execution()
    if not tf.__version__.startswith("1."):
        tf.disable_control_flow_v2()
    tf.logging.set_verbosity(tf.logging.ERROR)
    for suite, (cases, writer, variants) in SUITES.items():
        for name, build in cases.items():
            if not re.search(pattern, suite + "/" + name):
                continue
            for unknown in variants:
                folder = Path(root, suite, name + "_" + str(unknown))
                for old in folder.parent.glob(folder.name + "*"):
                    shutil.rmtree(str(old))
                with tf.Graph().as_default():
                    tf.set_random_seed(1)
                    try:
                        writer(folder, build, Inputs(name, unknown))
                    except Exception as error:
                        print("TensorFlow refuses", folder.name, repr(error)[:200], flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
