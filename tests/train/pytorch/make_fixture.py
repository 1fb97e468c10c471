#!/usr/bin/env python3
"""Write fixture.safetensors: ten steps of a tiny GPT in PyTorch, for pytorch_test.cpp.

Needs torch and safetensors. Everything is computed in double precision from fp32 inputs.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional

LAYERS, HIDDEN, HEADS, MLP, VOCAB, LENGTH, BATCH, STEPS = 2, 16, 2, 24, 37, 10, 3, 10
LR = 0.01

Weights = dict[str, torch.Tensor]


def make_weights() -> Weights:
    shapes: dict[str, tuple[int, ...]] = {
        "embedding.tokens": (VOCAB, HIDDEN),
        "embedding.positions": (LENGTH, HIDDEN),
    }
    layers: dict[str, tuple[int, ...]] = {"output.norm": (HIDDEN,)}
    for block in range(LAYERS):
        layers |= {
            f"blocks.{block}.attention.norm": (HIDDEN,),
            f"blocks.{block}.attention.qkv": (3 * HIDDEN, HIDDEN),
            f"blocks.{block}.attention.out": (HIDDEN, HIDDEN),
            f"blocks.{block}.mlp.norm": (HIDDEN,),
            f"blocks.{block}.mlp.up": (MLP, HIDDEN),
            f"blocks.{block}.mlp.down": (HIDDEN, MLP),
        }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {
        name: (0.3 * torch.randn(shape) + name.endswith("norm.weight")).double().requires_grad_()
        for name, shape in shapes.items()
    }


def loss_of(weights: Weights, tokens: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(
            x, (HIDDEN,), weights[f"{name}.weight"], weights[f"{name}.bias"]
        )

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    document = starts.cumsum(1)
    visible = (document[:, None, :, None] == document[:, None, None, :]).tril()
    x = weights["embedding.tokens"][tokens[:, :-1]] + weights["embedding.positions"]
    for block in range(LAYERS):
        name = f"blocks.{block}.attention"
        qkv = linear(norm(x, f"{name}.norm"), f"{name}.qkv").view(BATCH, LENGTH, 3, HEADS, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, attn_mask=visible)
        x = x + linear(mixed.transpose(1, 2).reshape(x.shape), f"{name}.out")
        name = f"blocks.{block}.mlp"
        wide = functional.gelu(linear(norm(x, f"{name}.norm"), f"{name}.up"), approximate="tanh")
        x = x + linear(wide, f"{name}.down")
    logits = functional.linear(norm(x, "output.norm"), weights["embedding.tokens"])
    return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def main() -> None:
    torch.manual_seed(1)
    weights = make_weights()
    tokens = torch.randint(VOCAB, (STEPS, BATCH, LENGTH + 1))
    starts = torch.rand(STEPS, BATCH, LENGTH) < 0.15
    starts[:, 0] = False  # one sequence of each batch is a single document
    starts[:, :, 0] = True
    fixture = {"tokens": tokens, "starts": starts}
    fixture |= {f"initial/{name}": value.detach().clone() for name, value in weights.items()}

    matrices = [value for value in weights.values() if value.dim() == 2]
    vectors = [value for value in weights.values() if value.dim() == 1]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, lr=LR, betas=(0.9, 0.95), eps=1e-8)
    losses, norms = [], []
    for step in range(STEPS):
        loss = loss_of(weights, tokens[step], starts[step])
        gradients = torch.autograd.grad(loss, list(weights.values()))
        for (name, value), gradient in zip(weights.items(), gradients, strict=True):
            value.grad = gradient
            fixture.setdefault(f"gradient/{name}", gradient.clone())
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(weights.values(), 1.0).item())
        optimizer.step()

    fixture |= {"losses": torch.tensor(losses), "norms": torch.tensor(norms)}
    fixture |= {f"final/{name}": value.detach() for name, value in weights.items()}
    save_file(
        {name: value.float().contiguous() for name, value in fixture.items()},
        Path(__file__).with_name("fixture.safetensors"),
    )


if __name__ == "__main__":
    main()
