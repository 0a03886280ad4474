"""What every framework's process needs: inputs, starting weights and the timing loop."""

import gzip
import statistics
import time
from pathlib import Path
from typing import Any, Callable, List, NamedTuple

import numpy as np

from workloads import MNIST, Workload

Step = Callable[[], Any]

RANDOM = np.random.RandomState(0)


class Batch(NamedTuple):
    examples: Any
    labels: Any  # One-hot.


def truncated_normal(stddev: float, *shape: int) -> Any:
    return (stddev * np.fmod(RANDOM.randn(*shape), 2)).astype(np.float32)


def read_idx(folder: Path, name: str, header: int, count: int) -> Any:
    """The first `count` values of an MNIST file, gzipped or not, with a dot or a dash."""
    paths = [path for path in sorted(folder.glob(f"{name}[-.]idx?-ubyte*")) if path.is_file()]
    if not paths:
        raise SystemExit(f"{folder} has no {name} file of MNIST. Give its folder as --data_dir")
    with gzip.open(paths[0]) if paths[0].suffix == ".gz" else paths[0].open("rb") as file:
        return np.frombuffer(file.read(header + count), np.uint8, count, offset=header)


def load_batch(workload: Workload, data_dir: Path) -> Batch:
    shape = (workload.batch, *workload.example)
    if workload.example == MNIST:
        examples = read_idx(data_dir, "train-images", 16, int(np.prod(shape))) / np.float32(255)
        labels = read_idx(data_dir, "train-labels", 8, workload.batch)
    else:
        random = np.random.RandomState(0)
        examples, labels = random.randn(*shape), random.randint(10, size=workload.batch)
    return Batch(examples.astype(np.float32).reshape(shape), np.eye(10, dtype=np.float32)[labels])


def sample(step: Step, seconds: float, fewest: int) -> List[float]:
    times: List[float] = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        step()
        end = time.perf_counter()
        times.append(end - start)
        if end >= deadline and len(times) >= fewest:
            return times


def median_us(step: Step, seconds: float) -> float:
    """Times a step as `sluice bench` does: a first run, a warm-up, and at least three samples."""
    step()
    sample(step, min(0.2, seconds / 2), fewest=1)
    return 1e6 * statistics.median(sample(step, seconds, fewest=3))
