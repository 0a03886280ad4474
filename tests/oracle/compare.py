"""Usage: compare.py SLUICE FOLDER [FLAG...]

Runs each case under FOLDER with and without rewrites, and lists those that differ from TensorFlow.
Flags such as --threads 3 go to the command. Needs only NumPy.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def agree(got, wanted, tolerance):
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    if wanted.dtype.kind != "f":
        return np.array_equal(got, wanted)
    # Rounding errors scale with the whole tensor, not with an element that happens to be small.
    sizes = np.abs(wanted[np.isfinite(wanted)])
    scale = max(float(sizes.mean()) if sizes.size else 0, 0.01)
    return np.allclose(got, wanted, tolerance, tolerance * scale, equal_nan=True)


def find_fault(command, folder, rewrites):
    case = json.loads((folder / "case.json").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        out = os.path.join(scratch, "out.npz")
        flags = [case.get("model", "graph.pb"), "--feeds", "feeds.npz", "--out", out, *case["args"]]
        environment = {**os.environ, "SLUICE_REWRITES": rewrites}
        run = subprocess.run(command + flags, cwd=folder, env=environment, capture_output=True)
        if run.returncode != 0:
            return f"exit {run.returncode}: {run.stderr.decode(errors='replace').strip()}"
        got, wanted = np.load(out), np.load(folder / "expected.npz")
        return " ".join(
            key for key in wanted if not agree(got[key], wanted[key], case["tolerance"])
        )


def main(sluice, root, *flags):
    command = [str(Path(sluice).resolve()), "run", *flags]
    folders = sorted(path.parent for path in Path(root).rglob("case.json"))
    faults = 0
    for folder in folders:
        for rewrites in "10":
            fault = find_fault(command, folder, rewrites)
            if fault:
                faults += 1
                print(f"{folder}, SLUICE_REWRITES={rewrites}: {fault}", flush=True)
    print(f"{len(folders)} cases, {faults} faults")
    sys.exit(1 if faults or not folders else 0)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
