#!/usr/bin/env python3
"""Write ten steps of a tiny GPT and of a tiny Llama in PyTorch, for pytorch_test.cpp.

Needs torch, transformers and safetensors. The Llama is transformers' own. Everything is computed
in double precision from fp32 inputs, but for that model's norms and angles, which are fp32.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional
from transformers import LlamaConfig, LlamaForCausalLM

LAYERS, HIDDEN, HEADS, MLP, VOCAB, LENGTH, BATCH, STEPS = 2, 16, 2, 24, 37, 10, 3, 10
LLAMA_HIDDEN, LLAMA_HEADS, LLAMA_KV_HEADS, LLAMA_MLP = 24, 4, 2, 20
LR = 0.01

Weights = dict[str, torch.Tensor]
Shapes = dict[str, tuple[int, ...]]
# From the weights, the ids and which keys each query sees.
Logits = Callable[[Weights, torch.Tensor, torch.Tensor], torch.Tensor]


def gpt2_shapes() -> Shapes:
    shapes: Shapes = {
        "embedding.tokens": (VOCAB, HIDDEN),
        "embedding.positions": (LENGTH, HIDDEN),
    }
    layers: Shapes = {"output.norm": (HIDDEN,)}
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
    return shapes


def gpt2_logits(weights: Weights, ids: torch.Tensor, visible: torch.Tensor) -> torch.Tensor:
    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(
            x, (HIDDEN,), weights[f"{name}.weight"], weights[f"{name}.bias"]
        )

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    x = weights["embedding.tokens"][ids] + weights["embedding.positions"]
    for block in range(LAYERS):
        name = f"blocks.{block}.attention"
        qkv = linear(norm(x, f"{name}.norm"), f"{name}.qkv").view(BATCH, LENGTH, 3, HEADS, -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, attn_mask=visible)
        x = x + linear(mixed.transpose(1, 2).reshape(x.shape), f"{name}.out")
        name = f"blocks.{block}.mlp"
        wide = functional.gelu(linear(norm(x, f"{name}.norm"), f"{name}.up"), approximate="tanh")
        x = x + linear(wide, f"{name}.down")
    return functional.linear(norm(x, "output.norm"), weights["embedding.tokens"])


def make_llama() -> tuple[Shapes, Logits]:
    # Of a head's three waves, the scaling keeps one, blends one and slows one.
    rope = {
        "rope_type": "llama3",
        "rope_theta": 100.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    }
    config = LlamaConfig(
        vocab_size=VOCAB,
        hidden_size=LLAMA_HIDDEN,
        intermediate_size=LLAMA_MLP,
        num_hidden_layers=LAYERS,
        num_attention_heads=LLAMA_HEADS,
        num_key_value_heads=LLAMA_KV_HEADS,
        rms_norm_eps=1e-5,
        rope_parameters=rope,
    )
    model = LlamaForCausalLM(config)
    # Each of triax's parameters is these of transformers', one under another.
    parts = {
        "embedding.tokens": ["model.embed_tokens"],
        "output.norm.weight": ["model.norm"],
        "output.weight": ["lm_head"],
    }
    for block in range(LAYERS):
        for ours, theirs in {
            "attention.norm": ["input_layernorm"],
            "attention.qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
            "attention.out": ["self_attn.o_proj"],
            "mlp.norm": ["post_attention_layernorm"],
            "mlp.up": ["mlp.gate_proj", "mlp.up_proj"],
            "mlp.down": ["mlp.down_proj"],
        }.items():
            parts[f"blocks.{block}.{ours}.weight"] = [f"model.layers.{block}.{n}" for n in theirs]
    blanks = {
        ours: [model.get_parameter(f"{name}.weight") for name in names]
        for ours, names in parts.items()
    }

    def logits(weights: Weights, ids: torch.Tensor, visible: torch.Tensor) -> torch.Tensor:
        state: Weights = {}
        for ours, names in parts.items():
            pieces = weights[ours].split([len(blank) for blank in blanks[ours]])
            state |= {f"{name}.weight": piece for name, piece in zip(names, pieces, strict=True)}
        inputs = {"attention_mask": visible, "use_cache": False}
        return torch.func.functional_call(model, state, ids, inputs).logits

    return {ours: tuple(torch.cat(some).shape) for ours, some in blanks.items()}, logits


def write_fixture(family: str, shapes: Shapes, logits_of: Logits) -> None:
    torch.manual_seed(1)
    weights = {
        name: (0.3 * torch.randn(shape) + name.endswith("norm.weight")).double().requires_grad_()
        for name, shape in shapes.items()
    }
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
        document = starts[step].cumsum(1)
        visible = (document[:, None, :, None] == document[:, None, None, :]).tril()
        logits = logits_of(weights, tokens[step, :, :-1], visible)
        loss = functional.cross_entropy(logits.flatten(0, 1), tokens[step, :, 1:].flatten())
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
        Path(__file__).with_name(f"{family}.safetensors"),
    )


if __name__ == "__main__":
    write_fixture("gpt2", gpt2_shapes(), gpt2_logits)
    write_fixture("llama", *make_llama())
