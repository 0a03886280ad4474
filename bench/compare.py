#!/usr/bin/env python3
"""Times the same models in Sluice, TensorFlow, PyTorch, JAX and ONNX Runtime, and prints a table.

README.md in this folder says how to install them. Nothing else should be running.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

import report
from backends.counting import multiply_adds
from programs import CACHE, MNIST_DIR, add_common_flags, existing_file, output_of, time_sluice
from workloads import SCALAR_ADD, WORKLOADS

HERE = Path(__file__).resolve().parent


class Peer(NamedTuple):
    environment: str
    framework: str
    mode: str = "plain"
    variables: Dict[str, str] = {}


PEERS = {
    "tf1.14": Peer("tf1", "tensorflow"),
    "tf2": Peer("tf2", "tensorflow", variables={"TF_ENABLE_ONEDNN_OPTS": "0"}),
    "tf2-onednn": Peer("tf2", "tensorflow", variables={"TF_ENABLE_ONEDNN_OPTS": "1"}),
    "tf2-xla": Peer(
        "tf2", "tensorflow", "xla", {"TF_XLA_FLAGS": "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"}
    ),
    "torch": Peer("torch", "torch"),
    "torch-compile": Peer("torch", "torch", "compile"),
    "jax": Peer("jax", "jax"),
    "onnxruntime": Peer("ort", "onnxruntime"),
}
# oneDNN is TensorFlow 2's faster half, so the other one is timed only on request.
USUAL_PEERS = [name for name in PEERS if name != "tf2"]
ENVIRONMENTS = sorted({peer.environment for peer in PEERS.values()})


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"default: {SCALAR_ADD} {' '.join(WORKLOADS)}")
    add_common_flags(parser, seconds=1.0)
    add("--chart", type=Path, help="also draw the speed-ups in this SVG file, with gnuplot")
    add("--data_dir", type=Path, default=MNIST_DIR, help="default: %(default)s")
    add("--more", type=existing_file, help="time this file's TensorFlow workloads instead")
    add("--peak", type=float, help="the machine's GFLOP/s; by default matmul_bench measures them")
    add("--peers", help=f"some of {','.join(PEERS)}; default: those that are installed")
    add("--peers_dir", type=Path, default=CACHE / "sluice-peers", help="default: %(default)s")
    for name in ENVIRONMENTS:
        add(f"--{name}", type=existing_file, metavar="PYTHON", help=f"default: {name}/bin/python")
    args = parser.parse_args()

    for name in ENVIRONMENTS:
        python = args.peers_dir / name / "bin/python"
        if not getattr(args, name) and python.exists():
            setattr(args, name, python)
    installed = [name for name, peer in PEERS.items() if getattr(args, peer.environment)]
    usual = [name for name in USUAL_PEERS if name in installed]
    args.peers = args.peers.split(",") if args.peers else usual
    if not args.tf1 and not args.tf2:
        parser.error(f"TensorFlow builds the graphs, and {args.peers_dir} has no tf1 or tf2")
    for name in set(args.peers) - set(installed):
        parser.error(f"{name} is not one of the installed peers: {', '.join(installed)}")
    for path in (args.csv, args.chart):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    if not args.workloads and not args.more:
        args.workloads = [SCALAR_ADD, *WORKLOADS]
    return args


def ask(peer: Peer, args: argparse.Namespace, scratch: Path) -> Dict[str, Any]:
    out = scratch / "answer.json"
    command = [getattr(args, peer.environment), "-B", HERE / "time_peer.py"]
    command += [peer.framework, peer.mode, *args.workloads]
    command += ["--out", out, "--data_dir", args.data_dir, "--seconds", args.seconds]
    output_of(command + (["--more", args.more] if args.more else []), peer.variables)
    return json.loads(out.read_text())


def measure_peak(sluice: Path) -> Optional[float]:
    """In GFLOP/s: that of one core, times the cores that this process may use."""
    program = sluice.with_name("matmul_bench")
    if not program.exists():
        print(f"There is no {program}, so the shares of peak need --peak", file=sys.stderr)
        return None
    answer = output_of([program, "--benchmark_filter=peak", "--benchmark_format=json"])
    return json.loads(answer)["benchmarks"][0]["GFLOP"] * len(os.sched_getaffinity(0))


def measure(args: argparse.Namespace, scratch: Path) -> Dict[Tuple[str, str], float]:
    """The best time of each pair of a workload and a peer or Sluice."""
    exported = ask(Peer("tf1" if args.tf1 else "tf2", "tensorflow", "export"), args, scratch)
    args.workloads = list(exported)
    best: Dict[Tuple[str, str], float] = {}
    for runner in ["sluice", *args.peers] * max(args.rounds, 1):
        print(f"Timing {runner}", file=sys.stderr)
        if runner == "sluice":
            times = {w: time_sluice(args.sluice, exported[w], args.seconds) for w in exported}
        else:
            times = ask(PEERS[runner], args, scratch)
        for workload, time in times.items():
            best[workload, runner] = min(time, best.get((workload, runner), time))
    return best


def compare(args: argparse.Namespace) -> None:
    peak = args.peak or measure_peak(args.sluice)
    with tempfile.TemporaryDirectory() as scratch:
        times = measure(args, Path(scratch))
    rows: List[report.Row] = []
    for name in args.workloads:
        sluice_us = times[name, "sluice"]
        share = None
        if peak and name in WORKLOADS:
            share = 2e-3 * multiply_adds(WORKLOADS[name]) / sluice_us / peak
        peer_us = {peer: times[name, peer] for peer in args.peers if (name, peer) in times}
        rows.append(report.Row(name, peer_us, sluice_us, share))
    print(report.table(rows, args.peers))
    if peak:
        print(f"\nThe multiply-add peak is {peak:.0f} GFLOP/s.")
    if args.csv:
        report.write_csv(rows, args.peers, args.csv)
    if args.chart:
        report.write_chart(rows, args.chart)


if __name__ == "__main__":
    try:
        compare(parse_arguments())
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))
