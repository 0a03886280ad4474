#!/usr/bin/env python3
"""Checks that each folder includes only the folders that docs/architecture.md allows it."""

import re
import sys
from pathlib import Path

ENGINE = ["core", "proto", "graph", "ops", "session"]
MAY_USE: dict[str, list[str]] = {
    "core": [],
    "graph": ENGINE[:2],
    "ops": ENGINE[:3],
    "session": ENGINE[:4],
    "io": ENGINE[:4],
    "distributed": ENGINE,
    "keras": [*ENGINE, "io"],
}
INCLUDE = re.compile(r'^#include ["<](sluice/(\w+)[\w/.-]*|hwy/)', re.MULTILINE)


def faults_in(path: Path, folder: str) -> list[str]:
    faults = []
    for header, used in INCLUDE.findall(path.read_text()):
        is_allowed = used in [folder, *MAY_USE[folder]] if used else folder == "core"
        if not is_allowed:
            faults.append(f"{path}: {folder}/ may not include {header}")
    return faults


def main() -> None:
    root = Path(__file__).resolve().parent.parent
    faults = [
        fault
        for folder in MAY_USE
        for pattern in ("*.h", "*.cc")
        for path in sorted((root / folder).rglob(pattern))
        for fault in faults_in(path, folder)
    ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
