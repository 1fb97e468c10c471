#!/usr/bin/env python3
"""Time training in bf16 on one GPU, beside compiled PyTorch if this Python has it."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import runs
from runs import Measurement, Workspace
from shapes import SHAPES


def time_pytorch(shape: str, batch: int, steps: int) -> Measurement:
    words = [sys.executable, str(runs.ROOT / "benchmarks/torch_gpt.py"), f"--shape={shape}"]
    words += ["--device=cuda", "--compile", f"--batch={batch}", f"--steps={steps}"]
    result = json.loads(subprocess.check_output(words))
    return Measurement(result["tokens_per_s"], result["peak_rss_mib"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="gpt2")
    parser.add_argument("--batch", type=int, default=32, help="sequences in a step")
    parser.add_argument("--steps", type=int, default=20, help="timed steps in a turn")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each program takes")
    options = parser.parse_args()

    settings = runs.shape_settings(options.shape) | {"device": "cuda", "precision": "bf16"}
    settings |= {"train.global_batch": options.batch, "train.micro_batch": options.batch}
    with tempfile.TemporaryDirectory() as folder:
        # Any text will do, and this is wherever Python is.
        workspace = Workspace(Path(folder), sorted(Path(os.__file__).parent.glob("*.py")))
        timers = {"triax": partial(workspace.time_triax, settings, options.steps)}
        if importlib.util.find_spec("torch"):
            timers["PyTorch"] = partial(time_pytorch, options.shape, options.batch, options.steps)
        results = runs.alternate(options.rounds, dict(timers))
    for name, result in results.items():
        print(f"{name}: {result.tokens_per_s:,.0f} tokens/s")
    if "PyTorch" in results:
        print(f"ratio: {results['triax'].tokens_per_s / results['PyTorch'].tokens_per_s:.2f}")
    else:
        print("PyTorch: NOT RUN, since it is not installed")


if __name__ == "__main__":
    main()
