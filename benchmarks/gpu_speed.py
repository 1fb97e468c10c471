#!/usr/bin/env python3
"""Time training in bf16 on one GPU: GPT-2 beside compiled PyTorch, with masks, and a Llama."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import runs
from runs import Measurement, Settings, Workspace
from shapes import SHAPES

# The sizes of Llama 3.2 1B.
LLAMA: Settings = {
    "model.family": "llama",
    "model.layers": 16,
    "model.hidden": 2048,
    "model.heads": 32,
    "model.kv_heads": 8,
    "model.mlp_hidden": 8192,
    "model.vocab": 128256,
    "model.tie_embeddings": "true",
    "train.sequence_length": 2048,
    "train.global_batch": 8,
    "train.micro_batch": 8,
}


def time_pytorch(shape: str, steps: int) -> Measurement:
    words = [sys.executable, str(runs.ROOT / "benchmarks/torch_gpt.py"), f"--shape={shape}"]
    words += ["--device=cuda", "--compile", f"--steps={steps}"]
    result = json.loads(subprocess.check_output(words))
    return Measurement(result["tokens_per_s"], result["peak_rss_mib"])


def pytorch_compiles() -> bool:
    """That needs PyTorch with CUDA, and a C compiler."""
    probe = "import torch; torch.compile(lambda x: x + 1)(torch.ones(1, device='cuda'))"
    outcome = subprocess.run([sys.executable, "-c", probe], check=False, capture_output=True)
    return outcome.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="gpt2-50257")
    parser.add_argument("--steps", type=int, default=20, help="timed steps in a turn")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each program takes")
    options = parser.parse_args()

    settings = runs.shape_settings(options.shape) | {"device": "cuda", "precision": "bf16"}
    settings |= {"train.micro_batch": settings["train.global_batch"]}
    others: dict[str, Settings] = {"with document masks": {"data.document_mask": "true"}}
    if options.shape != "tiny":
        others["Llama 1B"] = LLAMA
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder), runs.write_python_text(Path(folder)), vocab=1000)
        for name, changes in others.items():
            rate = workspace.time_triax(settings | changes, options.steps).tokens_per_s
            print(f"triax, {name}: {rate:,.0f} tokens/s")
        timers = {"triax": partial(workspace.time_triax, settings, options.steps)}
        if pytorch_compiles():
            timers["PyTorch"] = partial(time_pytorch, options.shape, options.steps)
        results = runs.alternate(options.rounds, dict(timers))
        for name, result in results.items():
            print(f"{name}: {result.tokens_per_s:,.0f} tokens/s")
        if "PyTorch" in results:
            print(f"ratio: {results['triax'].tokens_per_s / results['PyTorch'].tokens_per_s:.2f}")
        else:
            print("PyTorch: NOT RUN, since it is missing, or cannot compile for CUDA here")
    if workspace.slow_paths():
        sys.exit("FAILED: attention took a slow path")


if __name__ == "__main__":
    main()
