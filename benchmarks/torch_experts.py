"""torch_experts.py SETTINGS KERNEL PRECISION STEPS: times transformers' Mixtral, and prints JSON.

SETTINGS has triax's keys as JSON, and KERNEL is one of transformers' ways to run experts.
"""

import json
import resource
import statistics
import sys
import time
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM


def main() -> None:
    settings, (kernel, precision, steps) = json.loads(sys.argv[1]), sys.argv[2:]
    config = AutoConfig.for_model(
        "mixtral",
        num_hidden_layers=settings["model.layers"],
        hidden_size=settings["model.hidden"],
        num_attention_heads=settings["model.heads"],
        num_key_value_heads=settings["model.heads"],
        intermediate_size=settings["model.mlp_hidden"],
        vocab_size=settings["model.vocab"],
        output_router_logits=True,
        use_cache=False,
    )
    model: Any = AutoModelForCausalLM.from_config(config, experts_implementation=kernel).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    shape = (settings["train.global_batch"], settings["train.sequence_length"])
    rates = []
    for _ in range(int(steps) + 1):
        batch = torch.randint(config.vocab_size, shape)
        start = time.perf_counter()
        for ids in batch.split(settings["train.micro_batch"]):
            with torch.autocast("cpu", enabled=precision == "bf16"):
                loss = model(ids, labels=ids).loss
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        rates.append(batch.numel() / (time.perf_counter() - start))
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"tokens_per_s": statistics.median(rates[1:]), "peak_mib": peak_mib}))


if __name__ == "__main__":
    main()
