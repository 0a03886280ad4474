"""Times what a program does besides its steps, in Sluice and in TensorFlow, Keras, NumPy or SciPy.

Run it with the Python of TensorFlow 2, with SciPy beside it. Nothing else should be running.
"""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Callable, Dict, List

from measuring import read_idx
from programs import MNIST_DIR, add_sluice_flag, output_of
from report import markdown, microseconds

# TensorFlow reads these as it is imported.
os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", TF_CPP_MIN_LOG_LEVEL="3")

from interface_jobs import JOBS, microseconds_of, write_data, write_models  # noqa: E402

EXAMPLES = 10_000


def best_of(rounds: int, job: Callable[[], float]) -> float:
    def afresh() -> float:
        shutil.rmtree("saved", ignore_errors=True)
        os.sync()
        return job()

    return min(afresh() for _ in range(rounds))


def time_sluice(name: str, scale: int, model: List[str], args: argparse.Namespace) -> float:
    if name == "command":
        command = [args.sluice, "run", *model]
        return best_of(args.rounds, lambda: microseconds_of(lambda: output_of(command)))
    return float(output_of([args.sluice.with_name("interfaces_bench"), name, scale, args.rounds]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", default=list(JOBS), help=f"default: {' '.join(JOBS)}")
    add_sluice_flag(parser)
    add("--scales", type=int, nargs="+", default=[1, 10], help="multiples of the usual sizes")
    add("--rounds", type=int, default=5, help="measure this often, and keep the best")
    add("--data_dir", type=Path, default=MNIST_DIR, help="default: %(default)s")
    args = parser.parse_args()
    for name in set(args.jobs) - set(JOBS):
        parser.error(f"there is no job {name}")
    pixels = read_idx(args.data_dir, "train-images", 16, EXAMPLES * 784).reshape(-1, 784)
    digits = read_idx(args.data_dir, "train-labels", 8, EXAMPLES)

    header = ["ms"]
    rows: Dict[str, List[str]] = {name: [name] for name in args.jobs}
    for scale in args.scales:
        header += [f"peer at {scale}×", "Sluice", "speed-up"]
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            needs_files = set(args.jobs) - {"save", "restore"}
            model = write_models(scale) if needs_files else []
            if needs_files:
                write_data(scale, pixels, digits)
            for name in args.jobs:
                theirs = best_of(args.rounds, partial(JOBS[name], scale))
                ours = time_sluice(name, scale, model, args)
                cells = [microseconds(theirs / 1e3), microseconds(ours / 1e3)]
                rows[name] += [*cells, f"{theirs / ours:.2f}×"]
                print(*rows[name], sep="\t", file=sys.stderr)
    print(markdown(header, list(rows.values())))


if __name__ == "__main__":
    main()
