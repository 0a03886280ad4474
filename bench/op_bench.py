"""Times each op and its gradient, at two sizes, in Sluice and in TensorFlow 2 with oneDNN.

Run it with TensorFlow 2's Python. Nothing else should be running.
"""

import argparse
import csv
import os
import re
import statistics
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any, Iterator, List, NamedTuple, Optional, Set, Tuple

import numpy as np

from measuring import median_us
from programs import add_common_flags, output_of, time_sluice
from report import markdown, microseconds

# TensorFlow reads these as it is imported.
os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", TF_CPP_MIN_LOG_LEVEL="3")

import tensorflow.compat.v1 as tf  # noqa: E402

from backends.with_tensorflow import configure, export, session_step  # noqa: E402
from op_cases import FAMILIES  # noqa: E402
from op_inputs import Case, Inputs  # noqa: E402
from op_random_cases import random_cases  # noqa: E402

SIZES = ("small", "large")
# A new process takes about this many steps until its results stop landing on fresh pages.
SETTLING_STEPS = 16


class Timing(NamedTuple):
    case: str
    size: str
    tensorflow_us: float
    sluice_us: float
    # The time of TensorFlow's `Session.run`, where the quicker call returns views of the feeds.
    copying_us: Optional[float]

    @property
    def speed_up(self) -> float:
        return self.tensorflow_us / self.sluice_us


def is_computed(tensor: Any) -> bool:
    """Some gradients are constants, or the arriving one unchanged, with no kernel to time."""
    while tensor.op.type in ("Identity", "Reshape"):
        tensor = tensor.op.inputs[0]
    return tensor.op.type != "Placeholder" and tf.get_static_value(tensor) is None


def gradients(results: List[Any], inputs: Inputs) -> List[Any]:
    """With respect to every float input. Empty if there are none to be had."""
    sources = [x for x in inputs.feeds if x.dtype.is_floating]
    results = [y for y in results if isinstance(y, tf.Tensor) and y.dtype.is_floating]
    if not sources or not results or not all(y.shape.is_fully_defined() for y in results):
        return []
    arriving = [inputs.values(*y.shape.as_list(), dtype=y.dtype.name) for y in results]
    try:
        found = tf.gradients(results, sources, arriving)
    except LookupError:
        return []
    tensors = [tf.convert_to_tensor(each) for each in found if each is not None]
    return list(filter(is_computed, tensors))


def requests(name: str, case: Case, inputs: Inputs) -> Iterator[Tuple[str, List[Any]]]:
    results = tf.nest.flatten(case(inputs))
    yield name, results
    if wanted := gradients(results, inputs):
        yield f"{name}, gradient", wanted


def check(sluice: Path, arguments: List[str], expected: Any, out: Path) -> None:
    output_of([sluice, "run", *arguments, "--out", out])
    with np.load(out) as found:
        for name, value in expected.items():
            sizes = np.abs(value.astype(float))
            floor = 1e-4 * np.median(sizes[sizes > 0]) if (sizes > 0).any() else 0
            if not np.allclose(found[name], value, rtol=1e-3, atol=floor, equal_nan=True):
                raise RuntimeError(f"{name} differs from TensorFlow's")


def measure(
    wanted: List[Any], inputs: Inputs, args: argparse.Namespace, compares: bool
) -> Tuple[float, float, Optional[float]]:
    with tempfile.TemporaryDirectory() as scratch, tf.Session() as session:
        arguments = export(inputs.feeds, wanted, Path(scratch))
        if tf.global_variables():
            session.run(tf.global_variables_initializer())
        if compares:
            expected = session.run({each.name: each for each in wanted}, inputs.feeds)
            check(args.sluice, arguments, expected, Path(scratch, "results.npz"))
        step = session_step(session, inputs.feeds, wanted)
        for _ in range(SETTLING_STEPS):
            step()
        arguments += ["--steps", str(SETTLING_STEPS)]
        # Taking turns gives both the same share of a busy host's bad moments.
        rounds = [
            (median_us(step, args.seconds), time_sluice(args.sluice, arguments, args.seconds))
            for _ in range(max(args.rounds, 1))
        ]
        copying_us = None
        if any(np.may_share_memory(*pair) for pair in product(step(), inputs.feeds.values())):
            copying_us = median_us(lambda: session.run(wanted, inputs.feeds), args.seconds)
        del step  # Before its session closes.
        return min(theirs for theirs, _ in rounds), min(ours for _, ours in rounds), copying_us


def run_cases(args: argparse.Namespace, seen_ops: Set[str], failures: List[str]) -> List[Timing]:
    timings = []
    cases = [(family, *each) for family, make in FAMILIES.items() for each in make()]
    if args.random is not None:
        cases = [("random", *each) for each in random_cases(args.random)]
    for family, name, case in cases:
        if not re.search(args.only, f"{family}/{name}"):
            continue
        compares = args.check and family not in ("randomness", "updates")
        for size in args.sizes:
            with tf.Graph().as_default() as graph:
                inputs = Inputs(large=size == "large")
                for label, wanted in requests(name, case, inputs):
                    try:
                        timing = Timing(label, size, *measure(wanted, inputs, args, compares))
                    except (RuntimeError, tf.errors.OpError) as error:
                        failures.append(f"{label}, {size}: {str(error).splitlines()[-1]}")
                        print(failures[-1], file=sys.stderr)
                        continue
                    timings.append(timing)
                    print(*cells(timing), sep="\t", file=sys.stderr)
                seen_ops.update(op.type for op in graph.get_operations())
    return timings


def cells(timing: Timing) -> List[str]:
    times = map(microseconds, (timing.tensorflow_us, timing.sluice_us))
    copying = "" if timing.copying_us is None else microseconds(timing.copying_us)
    return [timing.case, timing.size, *times, f"{timing.speed_up:.2f}×", copying]


def summarize(timings: List[Timing]) -> None:
    slower = sorted((each for each in timings if each.speed_up < 1), key=lambda t: t.speed_up)
    if slower:
        header = ["Slower than TensorFlow", "size", "TensorFlow µs", "Sluice µs", "speed-up"]
        header.append("TensorFlow µs, if it copies a view")
        print(markdown(header, list(map(cells, slower))), end="\n\n")
    for title, sizes in (("Small", SIZES[:1]), ("Large", SIZES[1:]), ("All", SIZES)):
        if speed_ups := [each.speed_up for each in timings if each.size in sizes]:
            mean = statistics.geometric_mean(speed_ups)
            print(f"{title}: {mean:.2f}×, the geometric mean of {len(speed_ups)} speed-ups")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("only", nargs="?", default="", help="a regular expression for cases, such as arrays/Pad")
    add_common_flags(parser, seconds=0.03)
    add("--sizes", nargs="+", choices=SIZES, default=SIZES)
    add("--check", action="store_true", help="also compare the results with TensorFlow's")
    add(
        "--random", type=int, metavar="SEED", help="time common ops on large, random shapes instead"
    )
    args = parser.parse_args()
    if args.random is not None:
        args.sizes = ["large"]
    configure("plain")
    tf.disable_control_flow_v2()

    seen_ops: Set[str] = set()
    failures: List[str] = []
    timings = run_cases(args, seen_ops, failures)
    if not timings and not failures:
        parser.error(f"no case matches '{args.only}'")
    summarize(timings)
    if not args.only and args.random is None:
        listed = re.findall(r"^\| (\w+) \|", output_of([args.sluice, "ops"]), re.MULTILINE)
        print("\nIn no case:", ", ".join(op for op in listed[1:] if op not in seen_ops))
    if args.csv:
        with args.csv.open("w", newline="") as file:
            csv.writer(file).writerows([Timing._fields, *timings])
    if failures:
        sys.exit("\n".join(["\nFailed:", *failures]))


if __name__ == "__main__":
    main()
