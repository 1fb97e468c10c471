#!/usr/bin/env python3
"""Run clang-tidy on every translation unit of a build folder, on all cores."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"


def passes(build: Path, unit: str) -> bool:
    command = ["clang-tidy-22", "--quiet", f"--config-file={CONFIG}", "-p", str(build), unit]
    # The compile commands are GCC's.
    command.append("--extra-arg=-Wno-unknown-warning-option")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1])
    commands = json.loads((build / "compile_commands.json").read_text())
    units = sorted({command["file"] for command in commands})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(build, unit), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
