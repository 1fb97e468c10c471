"""Trains PyTorch's GPT-2 in fp32 from given weights, on given batches."""

import json
import struct
from pathlib import Path

import torch
from shapes import SHAPES
from torch_gpt import Gpt

# Gpt's names for the parts of transformers' names.
NAMES = {
    "transformer.": "",
    "wte.weight": "tokens",
    "wpe.weight": "positions",
    "h.": "blocks.",
    "ln_f": "norm",
    "ln_": "norm",
    "attn.c_attn": "qkv",
    "attn.c_proj": "out",
    "mlp.c_fc": "up",
    "mlp.c_proj": "down",
}


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Of an fp32 safetensors file. A machine with a GPU may lack that package."""
    data = bytearray(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    weights = {}
    for name, entry in json.loads(data[8:start]).items():
        if name == "__metadata__":
            continue
        begin, end = (start + offset for offset in entry["data_offsets"])
        values = torch.frombuffer(data[begin:end], dtype=torch.float32).view(entry["shape"])
        for theirs, ours in NAMES.items():
            name = name.replace(theirs, ours)
        weights[name] = values.T if name.startswith("blocks") and values.dim() == 2 else values
    return weights


def train(
    shape: str, weights: Path, batches: list[list[list[int]]], rates: list[float]
) -> list[float]:
    """Gives each step's loss. The optimizer has triax's defaults."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers, hidden, heads, vocab, length, _ = SHAPES[shape]
    model = Gpt(layers, hidden, heads, vocab, length)
    model.load_state_dict(read_weights(weights))
    model.to(device)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == dims], "weight_decay": decay}
        for dims, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    losses = []
    for batch, rate in zip(batches, rates, strict=True):
        tokens = torch.tensor(batch, device=device)
        loss = model(tokens[:, :-1], tokens[:, 1:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses
