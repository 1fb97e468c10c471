#!/usr/bin/env python3
"""Train a small Qwen 3 with AdamW in PyTorch: the baseline for the time to a loss.

It is written as a careful user writes it: fused projections, attention and AdamW. The initial
weights and the schedule are triax's. Prints one JSON line, whose seconds are those of the steps.
"""

import argparse
import json
import math
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def linear(inputs: int, outputs: int, deviation: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=deviation)
    return layer


def rotate(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    left, right = x.chunk(2, -1)
    return torch.cat([left * cos - right * sin, right * cos + left * sin], -1)


class Block(nn.Module):
    def __init__(self, args: argparse.Namespace, deviation: float) -> None:
        super().__init__()
        hidden, size = args.hidden, args.hidden // args.heads
        residual_deviation = deviation / math.sqrt(2 * args.layers)
        self.heads = args.heads
        self.norm1, self.norm2 = nn.RMSNorm(hidden, 1e-6), nn.RMSNorm(hidden, 1e-6)
        self.query_norm, self.key_norm = nn.RMSNorm(size, 1e-6), nn.RMSNorm(size, 1e-6)
        self.qkv = linear(hidden, 3 * hidden, deviation)
        self.out = linear(hidden, hidden, residual_deviation)
        self.up = linear(hidden, 2 * args.mlp_hidden, deviation)
        self.down = linear(args.mlp_hidden, hidden, residual_deviation)

    def forward(self, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(self.norm1(x)).view(*x.shape[:2], 3, self.heads, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        q, k = rotate(self.query_norm(q), cos, sin), rotate(self.key_norm(k), cos, sin)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
        gate, up = self.up(self.norm2(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Model(nn.Module):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        deviation, size = args.init_std, args.hidden // args.heads
        self.tokens = nn.Parameter(deviation * torch.randn(args.vocab, args.hidden))
        self.blocks = nn.ModuleList(Block(args, deviation) for _ in range(args.layers))
        self.norm = nn.RMSNorm(args.hidden, 1e-6)
        angles = torch.arange(args.length)[:, None] * 1e4 ** (-torch.arange(0, size, 2) / size)
        self.cos, self.sin = angles.cos(), angles.sin()

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        x = F.embedding(samples[:, :-1], self.tokens)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        logits = F.linear(self.norm(x), self.tokens)
        return F.cross_entropy(logits.flatten(0, 1), samples[:, 1:].flatten())


def read_samples(path: Path, length: int) -> torch.Tensor:
    ids = torch.from_numpy(np.fromfile(path, np.uint16).astype(np.int64))
    return ids.unfold(0, length + 1, length)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("layers", "hidden", "heads", "mlp_hidden", "vocab", "length", "batch", "steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for name in ("lr", "warmup", "cooldown", "beta1", "beta2", "init_std"):
        parser.add_argument(f"--{name}", type=float, required=True)
    for name in ("train", "validation"):
        parser.add_argument(f"--{name}", type=Path, required=True, help="a token file's .bin")
    parser.add_argument("--precision", choices=["fp32", "bf16"], required=True)
    parser.add_argument("--compile", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.manual_seed(1)
    model = Model(args)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == dims], "weight_decay": decay}
        for dims, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, args.lr, (args.beta1, args.beta2), fused=True)
    forward = torch.compile(model) if args.compile else model
    samples = read_samples(args.train, args.length)
    batches = torch.randperm(len(samples)).split(args.batch)[: args.steps]

    def backward(batch: torch.Tensor) -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = forward(samples[batch])
        loss.backward()

    backward(batches[0])  # compiling and warming up are not timed
    start = time.perf_counter()
    for step, batch in enumerate(batches, 1):
        share = step / args.steps
        for group in optimizer.param_groups:
            group["lr"] = args.lr * min(1, share / args.warmup, (1 - share) / args.cooldown)
        backward(batch)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    seconds = time.perf_counter() - start

    with torch.no_grad():
        held = read_samples(args.validation, args.length)
        loss = sum(model(part).item() * len(part) for part in held.split(16)) / len(held)
    print(json.dumps({"seconds": seconds, "loss": loss}))


if __name__ == "__main__":
    main()
