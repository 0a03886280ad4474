"""Times workloads in one framework, or exports them. compare.py runs it in that one's Python.

It writes a JSON object with an entry for each workload that the framework has: the microseconds
of a step, or after an export the arguments of `sluice bench`.
"""

import argparse
import importlib
import json
from functools import partial
from pathlib import Path
from typing import Any, Dict

from measuring import load_batch, median_us
from workloads import SCALAR_ADD, WORKLOADS


def run_tensorflow(backend: Any, args: argparse.Namespace) -> Dict[str, Any]:
    def build(name: str) -> Any:
        return backend.build(WORKLOADS[name], load_batch(WORKLOADS[name], args.data_dir))

    backend.configure(args.mode)
    more = backend.read_workloads(args.more) if args.more else {}
    known = {SCALAR_ADD: backend.scalar_add, **{name: partial(build, name) for name in WORKLOADS}}
    known.update(more)
    names = args.workloads or list(more)
    for name in set(names) - set(known):
        raise SystemExit(f"There is no workload '{name}'. There are: {', '.join(known)}")
    if args.mode == "export":
        return {name: backend.export_graph(known[name], args.out.parent / name) for name in names}
    return {name: median_us(backend.graph_step(known[name]), args.seconds) for name in names}


def run_other(backend: Any, args: argparse.Namespace) -> Dict[str, float]:
    times = {}
    for name in filter(WORKLOADS.__contains__, args.workloads):
        workload = WORKLOADS[name]
        try:
            step = backend.make_step(workload, load_batch(workload, args.data_dir), args.mode)
        except NotImplementedError:
            continue
        times[name] = median_us(step, args.seconds)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework")
    parser.add_argument("mode")
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--more", type=Path)
    args = parser.parse_args()
    backend = importlib.import_module(f"backends.with_{args.framework}")
    run = run_tensorflow if args.framework == "tensorflow" else run_other
    args.out.write_text(json.dumps(run(backend, args)))


if __name__ == "__main__":
    main()
