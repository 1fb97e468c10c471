"""Small random models of each family, and what PyTorch computes on them. peer.py calls this.

Gradients and trained weights are written as models of the same shape, so triax opens them as such.
"""

import copy
import importlib
import json
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM

tokenizers = importlib.import_module("tokenizers")

BATCH, LENGTH, STEPS = 3, 29, 10
Z_WEIGHT, LR = 0.01, 0.01
SIZES = {
    "num_hidden_layers": 3,
    "hidden_size": 60,
    "intermediate_size": 74,
    "num_attention_heads": 6,
    "max_position_embeddings": 256,
    "pad_token_id": None,  # whose row transformers would give no gradient
}
GROUPED = {"num_key_value_heads": 2}
WINDOW = {"sliding_window": 11}
FROM_SECOND = WINDOW | {"use_sliding_window": True, "max_window_layers": 1}
GEMMA = GROUPED | WINDOW | {"head_dim": 14, "query_pre_attn_scalar": 9}
EXPERTS = {"num_experts": 10, "num_experts_per_tok": 3}
MIXED = {"moe_intermediate_size": 22, "mlp_only_layers": [1], "use_sliding_window": True}
LINEAR = {"rope_type": "linear", "factor": 3.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
# Only eager attention applies Gemma 2's cap, and only eager experts take any width.
EAGER = {"attn_implementation": "eager", "experts_implementation": "eager"}


def longrope(pairs: int, original_positions: int) -> dict[str, Any]:
    factors = {
        "short_factor": [1 + i / 7 for i in range(pairs)],
        "long_factor": [2.0 + i for i in range(pairs)],
    }
    rope = {"rope_type": "longrope", "partial_rotary_factor": pairs / 5, **factors}
    return {"rope_parameters": rope, "original_max_position_embeddings": original_positions}


def settings_by_name(prompt_tokens: int) -> dict[str, dict[str, Any]]:
    """A name starts with its model_type."""
    by_type = {"full_attention": LINEAR | {"rope_theta": 900.0}}
    by_type["sliding_attention"] = {"rope_type": "default", "rope_theta": 70.0}
    return {
        "llama": GROUPED | {"rope_parameters": LINEAR},
        "llama-biased": {"attention_bias": True, "mlp_bias": True, "head_dim": 4},
        "mistral": GROUPED | WINDOW | {"head_dim": 14},
        "qwen2": GROUPED | FROM_SECOND | {"rope_parameters": YARN | {"rope_theta": 300.0}},
        "qwen3": GROUPED | FROM_SECOND | {"head_dim": 18, "hidden_size": 50},
        "olmo2": GROUPED,
        "gpt_neox": {"rotary_pct": 0.4},
        "gpt_neox-serial": {"rotary_pct": 0.3, "use_parallel_residual": False},
        "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
        "gemma3_text": GEMMA | {"sliding_window_pattern": 3, "rope_parameters": by_type},
        "phi3": GROUPED | WINDOW | longrope(3, 20),
        # Its greedy text starts short, and becomes long.
        "phi3-crossing": longrope(5, prompt_tokens + 5),
        "smollm3": GROUPED | WINDOW | {"no_rope_layer_interval": 2, "use_sliding_window": True},
        "mixtral": GROUPED | WINDOW | {"num_local_experts": 6, "head_dim": 14},
        "qwen3_moe": GROUPED | EXPERTS | {"moe_intermediate_size": 22, "norm_topk_prob": True},
        "qwen3_moe-mixed": GROUPED | EXPERTS | WINDOW | MIXED,
        "olmoe": GROUPED | EXPERTS,
    }


def tokenizer_like_llama_2(text: str) -> Any:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    named = ["<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=421, special_tokens=named, limit_alphabet=50, show_progress=False
    )
    tokenizer.train_from_iterator([text], trainer)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 0)]
    )
    file = json.loads(tokenizer.to_str())
    del file["added_tokens"][2:]
    file["pre_tokenizer"]["split"] = False
    steps = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}]
    file["decoder"] = {"type": "Sequence", "decoders": [*steps, {"type": "ByteFallback"}]}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(file)),
        bos_token="<s>",
        eos_token="</s>",
    )


def random_models(tokenizer: Any, prompt: str) -> Iterator[tuple[str, Any]]:
    common = SIZES | {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1}
    for name, settings in settings_by_name(len(tokenizer.encode(prompt))).items():
        config = AutoConfig.for_model(name.split("-")[0], **copy.deepcopy(common | settings))
        torch.manual_seed(1)
        model = AutoModelForCausalLM.from_config(config, **EAGER)
        # Fresh biases and gains are all alike, which would hide a mix-up.
        for parameter in model.parameters():
            parameter.add_(0.15 * torch.randn_like(parameter))
        yield name, model


def backward(model: Any, tokens: torch.Tensor) -> list[float]:
    """Gives the cross-entropy and the z-loss."""
    model.zero_grad()
    with torch.enable_grad():
        logits = model(tokens[:, :-1]).logits.flatten(0, 1)
        loss = torch.nn.functional.cross_entropy(logits, tokens[:, 1:].flatten())
        z_loss = Z_WEIGHT * logits.logsumexp(1).square().mean()
        (loss + z_loss).backward()
    return [loss.item(), z_loss.item()]


def with_gradients_as_weights(model: Any) -> Any:
    gradients = copy.deepcopy(model)
    adds_one = model.config.model_type.startswith("gemma")
    for name, parameter in model.named_parameters():
        offset = 1 if adds_one and name.endswith("norm.weight") else 0
        gradients.get_parameter(name).copy_(parameter.grad - offset)
    return gradients


def train_with_muon(model: Any, batches: torch.Tensor) -> None:
    named = list(model.named_parameters())
    hidden = [p for name, p in named if p.dim() == 2 and ".layers." in name]
    tables = [p for name, p in named if p.dim() == 2 and ".layers." not in name]
    vectors = [p for _, p in named if p.dim() == 1]
    groups = [{"params": tables, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}]
    optimizers = [
        torch.optim.Muon(hidden, lr=LR, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(groups, lr=LR, betas=(0.9, 0.95), eps=1e-8),
    ]
    for tokens in batches:
        backward(model, tokens)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.step()


def write_families(text: str, prompt: str) -> list[str]:
    """Writes batches.ids, and for each model NAME, NAME.gradient and NAME.losses.

    llama.muon has had ten steps of Muon, and llama.muon-fp32 the same without its rounding to bf16.
    """
    tokenizer = tokenizer_like_llama_2(text)
    ids = torch.tensor(tokenizer.encode(text)[: STEPS * BATCH * (LENGTH + 1)])
    ids.int().numpy().tofile("batches.ids")
    batches = ids.view(STEPS, BATCH, LENGTH + 1)

    def save(model: Any, folder: str) -> None:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    names = []
    for name, model in random_models(tokenizer, prompt):
        names.append(name)
        save(model, name)
        torch.tensor(backward(model, batches[0])).numpy().tofile(f"{name}.losses")
        save(with_gradients_as_weights(model), f"{name}.gradient")
        if name == "llama":
            exact = copy.deepcopy(model)
            with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
                train_with_muon(exact, batches)
            save(exact, "llama.muon-fp32")
            train_with_muon(model, batches)
            save(model, "llama.muon")
    return names
