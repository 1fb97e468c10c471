"""The tokens and the seconds in which Muon reaches the loss that tuned AdamW ends with.

Rates and batches are chosen on one held-out part of the text, and losses are reported on another.
Every run has a whole schedule of its own length, so no run is judged before its rate has decayed.
"""

import json
import math
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import runs
from runs import Settings, Workspace

SIZES = {"layers": 4, "hidden": 192, "heads": 3, "mlp_hidden": 512, "vocab": 4096}
LENGTH, WARMUP, COOLDOWN = 128, 0.05, 0.7  # the last two are shares of the run
# Runs this short favour less momentum than the defaults, under both optimizers.
BETAS, MOMENTUM, INIT_STD = (0.8, 0.99), 0.8, 0.02
FIRST_GUESS = {"adamw": (8, 0.002), "muon": (16, 0.008)}  # the sequences in a batch, and the rate
HELD_OUT_EVERY = 400  # entries


@dataclass
class Result:
    name: str
    batch: int
    lr: float
    tokens: int
    tuning_loss: float
    loss: float
    seconds: float  # of the steps


def prepare(folder: Path) -> Workspace:
    """The dictionary's entries, without their indentation and line breaks."""
    entries = [" ".join(entry.split()) for entry in re.split(r"\n\n(?=\S)", runs.dictionary_text())]
    parts = {
        "text": [entry for i, entry in enumerate(entries) if i % HELD_OUT_EVERY > 1],
        "tuning": entries[0::HELD_OUT_EVERY],
        "test": entries[1::HELD_OUT_EVERY],
    }
    folder.mkdir()
    for name, part in parts.items():
        (folder / f"{name}.txt").write_text("\n%\n".join(part))
    workspace = Workspace(folder, [folder / "text.txt"], SIZES["vocab"])
    for name in ("tuning", "test"):
        flags = ["--separator=%", "--tokenizer=tokenizer", f"--output={name}"]
        workspace.call([runs.TRIAX, "tokenize", f"{name}.txt", *flags])
    return workspace


def steps_for(tokens: float, batch: int) -> int:
    return math.ceil(tokens / (batch * LENGTH))


def settings_for(kind: str, batch: int, lr: float, steps: int) -> Settings:
    sources = ", ".join(f'{{name = "{name}", paths = ["{name}"]}}' for name in ("tuning", "test"))
    settings: Settings = {f"model.{key}": value for key, value in SIZES.items()}
    settings |= {"model.family": "qwen3", "model.tie_embeddings": "true"}
    settings |= {"train.sequence_length": LENGTH, "train.global_batch": batch, "train.steps": steps}
    settings |= {"optimizer.kind": kind, "optimizer.lr": lr, "lr_schedule.min_lr": 0}
    settings |= {"lr_schedule.kind": "wsd", "lr_schedule.cooldown": COOLDOWN}
    settings |= {"lr_schedule.warmup_steps": round(WARMUP * steps), "checkpoint.every": steps}
    settings |= {"validation.sources": f"[{sources}]", "validation.every": steps}
    settings |= {"model.init_std": INIT_STD, "optimizer.betas": list(BETAS)}
    settings |= {"optimizer.momentum": MOMENTUM} if kind == "muon" else {}
    return settings | {"validation.tokens": 10**9}


def train(workspace: Workspace, kind: str, batch: int, lr: float, tokens: float) -> Result:
    workspace.train(settings_for(kind, batch, lr, steps_for(tokens, batch)))
    return result_so_far(workspace, kind, batch, lr)


def result_so_far(workspace: Workspace, name: str, batch: int, lr: float) -> Result:
    losses = workspace.events("validation")[-1]["sources"]
    rates = workspace.metric("tokens_per_s")
    seconds = sum(batch * LENGTH / rate for rate in rates)
    tokens = len(rates) * batch * LENGTH
    result = Result(name, batch, lr, tokens, losses["tuning"], losses["test"], seconds)
    print(f"  {result}", file=sys.stderr)
    return result


def sweep(workspace: Workspace, kind: str, tokens: float) -> Result:
    """Doubles and halves the rate until the best has a worse one on either side. Then the batch."""
    tried: dict[tuple[int, float], Result] = {}
    batch, lr = FIRST_GUESS[kind]
    for changes in ([(1, 1.0), (1, 2.0), (1, 0.5)], [(2, 1.0), (0.5, 1.0)]):
        while untried := [
            point for a, b in changes if (point := (int(batch * a), lr * b)) not in tried
        ]:
            tried[untried[0]] = train(workspace, kind, *untried[0], tokens)
            batch, lr = min(tried, key=lambda point: tried[point].tuning_loss)
    return tried[batch, lr]


def shortest_to_reach(workspace: Workspace, start: Result, target: float) -> Result:
    """Changes the length by steps of 15%, and gives the shortest run that reached the loss."""
    factor = 1 / 1.15 if start.loss <= target else 1.15
    while True:
        other = train(workspace, start.name, start.batch, start.lr, start.tokens * factor)
        if (other.loss <= target) != (start.loss <= target):
            return other if other.loss <= target else start
        start = other


def train_pytorch(workspace: Workspace, like: Result, precision: str) -> Result:
    """With or without torch.compile, whichever is faster."""

    def run(steps: int, compiles: bool) -> dict[str, float]:
        flags = SIZES | {"length": LENGTH, "batch": like.batch, "steps": steps, "lr": like.lr}
        flags |= {"warmup": WARMUP, "cooldown": COOLDOWN, "compile": int(compiles)}
        flags |= {"beta1": BETAS[0], "beta2": BETAS[1], "init_std": INIT_STD}
        words = [sys.executable, str(runs.ROOT / "benchmarks/torch_modern.py")]
        words += [f"--{key}={value}" for key, value in flags.items()]
        words += ["--train=tokens.bin", "--validation=test.bin", f"--precision={precision}"]
        environment = os.environ | {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}
        return json.loads(subprocess.check_output(words, cwd=workspace.folder, env=environment))

    compiles = min((False, True), key=lambda choice: run(40, choice)["seconds"])
    result = run(steps_for(like.tokens, like.batch), compiles)
    name = f"PyTorch {'compiled ' if compiles else ''}adamw"
    return Result(
        name, like.batch, like.lr, like.tokens, math.nan, result["loss"], result["seconds"]
    )


def measure(folder: Path, tokens: int, pytorch_precision: str) -> list[Result]:
    """PyTorch's AdamW, triax's, and then Muon at the lower of their losses."""
    workspace = prepare(folder)
    adamw = sweep(workspace, "adamw", tokens)
    pytorch = train_pytorch(workspace, adamw, pytorch_precision)
    target = min(adamw.loss, pytorch.loss)
    muon = sweep(workspace, "muon", tokens / 2)
    return [pytorch, adamw, shortest_to_reach(workspace, muon, target)]


def compare_int8(folder: Path, tokens: int) -> Iterator[tuple[str, Result, Result]]:
    """One run in bf16 and in int8. They take ten turns each, and every turn gives a result."""
    folder.mkdir()
    workspaces = {precision: prepare(folder / precision) for precision in ("bf16", "int8")}
    batch, lr = 32, 0.002
    turn = math.ceil(steps_for(tokens, batch) / 10)
    for family, mlp_hidden in (("gpt2", 1024), ("llama", 704)):
        settings = settings_for("adamw", batch, lr, 10 * turn) | {"validation.every": turn}
        settings |= {"model.family": family, "model.layers": 2, "model.hidden": 256}
        settings |= {"model.heads": 4, "model.mlp_hidden": mlp_hidden}
        for end in range(turn, 11 * turn, turn):
            for precision, workspace in workspaces.items():
                run = workspace.train if end == turn else workspace.resume
                run(settings | {"precision": precision, "train.stop_after": end})
            bf16, int8 = (result_so_far(w, name, batch, lr) for name, w in workspaces.items())
            yield family, bf16, int8
