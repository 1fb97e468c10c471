#!/usr/bin/env python3
"""Check that training on one GPU gives the right losses.

gpt2       GPT-2 124M: the loss starts near ln(vocabulary), falls, repeats bit for bit, and follows
           PyTorch's from the same weights and data. Plain attention must take no slow kernel.
agreement  a small model follows the CPU's loss, on one rank and on thread ranks, and its checkpoint
           moves between the two.
"""

import argparse
import importlib.util
import json
import math
import re
import sys
import tempfile
from pathlib import Path

import runs
from runs import TRIAX, Settings, Workspace
from shapes import SHAPES

OPTIMIZER: Settings = {
    "optimizer.lr": 3e-4,
    "optimizer.weight_decay": 0.1,
    "lr_schedule.warmup_steps": 10,
}
faults: list[str] = []


def report(claim: str, holds: bool) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        faults.append(claim)


def report_closeness(name: str, got: list[float], wanted: list[float], allowed: float) -> None:
    worst = max(abs(a / b - 1) for a, b in zip(got, wanted, strict=True))
    report(f"{name}: the losses differ by up to {worst:.3%}, of {allowed:.1%}", worst <= allowed)


def losses_of(workspace: Workspace, settings: Settings) -> list[float]:
    workspace.train(settings)
    return workspace.metric("loss")


def batch_of(workspace: Workspace, step: int) -> list[list[int]]:
    """The tokenizer has one token for each byte, so a step's text gives its ids."""
    tokenizer = json.loads((workspace.folder / "tokenizer/tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    spelled = {" ": "\u0120", "\n": "\u010a", "\0": "<|endoftext|>"}
    workspace.call([TRIAX, "inspect", "run", f"--step={step}"])
    shown = (workspace.folder / "log").read_text().replace("<|endoftext|>", "\0")
    texts = [text[:-1] for text in re.split(r"(?m)^--- step \d+, sequence .*\n", shown)[1:]]
    return [[ids[spelled.get(letter, letter)] for letter in text] for text in texts]


def check_gpt2(folder: Path, shape: str, steps: int) -> None:
    workspace = Workspace(folder, runs.write_python_text(folder), vocab=257)
    settings = runs.shape_settings(shape) | OPTIMIZER | {"device": "cuda", "precision": "bf16"}
    settings |= {"train.global_batch": 4, "train.steps": steps}
    workspace.train(settings | {"optimizer.lr": 0, "train.steps": 1})
    workspace.call([TRIAX, "export", "run", "--output=initial"])

    losses = losses_of(workspace, settings)
    uniform = math.log(SHAPES[shape][3])
    report(
        f"the loss starts at {losses[0]:.3f}, near {uniform:.3f}", abs(losses[0] - uniform) < 0.5
    )
    report(f"it falls to {losses[-1]:.3f}", losses[-1] < 0.95 * losses[0])
    report("a second run has the same bits", losses_of(workspace, settings) == losses)
    report("nothing took a slow path", not workspace.slow_paths())
    if not importlib.util.find_spec("torch"):
        print("NOT RUN: the comparison with PyTorch, which is not installed")
        return
    import torch_follow

    batches = [batch_of(workspace, step) for step in range(1, steps + 1)]
    weights = folder / "initial/model.safetensors"
    theirs = torch_follow.train(shape, weights, batches, workspace.metric("lr"))
    report_closeness("PyTorch, first step", losses[:1], theirs[:1], 0.002)
    report_closeness("PyTorch", losses, theirs, 0.02)


def check_agreement(folder: Path, shape: str, steps: int) -> None:
    workspace = Workspace(folder, runs.write_python_text(folder), vocab=1000)
    settings = runs.shape_settings(shape) | OPTIMIZER | {"train.steps": steps}
    settings |= {"train.global_batch": 4, "data.document_mask": "true"}
    on_cpu = losses_of(workspace, settings | {"device": "cpu", "precision": "fp32"})
    gpu = settings | {"device": "cuda", "precision": "fp32"}
    on_gpu = losses_of(workspace, gpu)
    report_closeness("fp32 beside the CPU", on_gpu, on_cpu, 0.002)
    in_bf16 = losses_of(workspace, gpu | {"precision": "bf16"})
    report_closeness("bf16 beside the CPU", in_bf16, on_cpu, 0.02)
    report("nothing took a slow path", not workspace.slow_paths())

    first: Settings = {"train.stop_after": steps // 5}
    ranks: Settings = {f"parallel.{axis}": 2 for axis in ("tensor", "pipeline", "data")}
    split = losses_of(workspace, gpu | ranks | first)
    report_closeness("eight thread ranks beside one", split, on_gpu[: steps // 5], 0.002)
    workspace.resume(gpu | {"device": "cpu", "train.stop_after": 2 * steps // 5})
    workspace.resume(gpu)
    report_closeness(
        "resumed on the CPU, and again on the GPU", workspace.metric("loss"), on_gpu, 0.002
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["gpt2", "agreement"])
    parser.add_argument("--shape", choices=SHAPES)
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.part == "gpt2":
            check_gpt2(Path(folder), options.shape or "gpt2-50257", options.steps or 40)
        else:
            check_agreement(Path(folder), options.shape or "small", options.steps or 200)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
