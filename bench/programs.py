"""Runs the programs that the benchmarks measure."""

import argparse
import os
import subprocess
from pathlib import Path
from typing import Dict, Optional, Sequence

DEFAULT_SLUICE = Path(__file__).resolve().parent.parent / "build/bin/sluice"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MNIST_DIR = CACHE / "sluice/mnist"


def output_of(command: Sequence[object], variables: Optional[Dict[str, str]] = None) -> str:
    # Settings for OpenBLAS could hold a peer to fewer threads or older instructions.
    inherited = {name: value for name, value in os.environ.items() if "OPENBLAS_" not in name}
    words = [str(word) for word in command]
    result = subprocess.run(
        words, env={**inherited, **(variables or {})}, capture_output=True, text=True
    )
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} failed:\n{result.stderr[-2000:].rstrip()}")
    return result.stdout


def time_sluice(sluice: Path, arguments: Sequence[str], seconds: float) -> float:
    """The microseconds of a step, by `sluice bench`."""
    return float(output_of([sluice, "bench", *arguments, "--seconds", seconds]).split()[0])


def existing_file(text: str) -> Path:
    """An argument's type. It keeps links, by which a Python finds its virtual environment."""
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text).absolute()


def add_sluice_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sluice", type=existing_file, default=str(DEFAULT_SLUICE), help="default: %(default)s"
    )


def add_common_flags(parser: argparse.ArgumentParser, seconds: float) -> None:
    add_sluice_flag(parser)
    parser.add_argument(
        "--seconds", type=float, default=seconds, help="to measure each step; default: %(default)s"
    )
    parser.add_argument(
        "--rounds", type=int, default=1, help="measure this often, and keep each best median"
    )
    parser.add_argument("--csv", type=Path, help="also write the figures here")
