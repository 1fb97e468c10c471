"""torch_finetune.py MODEL BATCHES RANK COMPILE PRECISION: times transformers, or PEFT too.

It trains on packed conversations as TRL does at its fastest: no padding between them, no
recomputation, and logits only for the learned tokens. Rank 0 trains all weights. It prints JSON.
"""

import json
import resource
import statistics
import sys
import time
from typing import Any

import peft
import torch
from transformers import AutoModelForCausalLM


def main() -> None:
    name, batches, rank, compiles, precision = sys.argv[1:]
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).train()
    body, head = model.model, model.lm_head
    if int(rank) > 0:
        config = peft.LoraConfig(r=int(rank), lora_alpha=2 * int(rank), target_modules="all-linear")
        model = peft.get_peft_model(model, config)
    for layer in body.layers if int(compiles) else []:
        layer.compile()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-4, fused=True)
    rates = []
    for ids, positions, targets in torch.load(batches):
        start = time.perf_counter()
        with torch.autocast("cpu", enabled=precision == "bf16"):
            hidden = body(ids, position_ids=positions, use_cache=False).last_hidden_state
            loss = torch.nn.functional.cross_entropy(
                head(hidden[targets >= 0]), targets[targets >= 0]
            )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        rates.append(ids.numel() / (time.perf_counter() - start))
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"tokens_per_s": statistics.median(rates[1:]), "peak_mib": peak_mib}))


if __name__ == "__main__":
    main()
