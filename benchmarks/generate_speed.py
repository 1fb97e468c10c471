"""Greedy generation with GPT-2 124M in fp32: triax beside transformers."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from runs import TRIAX
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

MODEL = "openai-community/gpt2"
PROMPT = "The history of the printing press begins"
TOKENS = 200


def run_triax(tokens: int, samples: int) -> list[int]:
    words = [str(TRIAX), "generate", MODEL, "--prompt", PROMPT, "--temperature=0", "--json"]
    words += [f"--max-tokens={tokens}", f"--samples={samples}"]
    result = json.loads(subprocess.check_output(words, env=os.environ | {"HF_HUB_OFFLINE": "1"}))
    return result["samples"][0]["tokens"]


def run_transformers(
    model: PreTrainedModel, prompt: list[int], tokens: int, samples: int
) -> list[int]:
    ids = torch.tensor([prompt] * samples)
    with torch.inference_mode():
        made = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=tokens,
            do_sample=False,
            pad_token_id=0,
        )
    return made[0, len(prompt) :].tolist()


def decoding_rate(run: Callable[[int, int], list[int]], samples: int) -> float:
    """A run of one token is taken off, so that loading and the prompt do not count."""
    seconds = []
    for tokens in (1, TOKENS):
        start = time.perf_counter()
        run(tokens, samples)
        seconds.append(time.perf_counter() - start)
    return samples * (TOKENS - 1) / (seconds[1] - seconds[0])


def measure(rounds: int) -> dict[int, dict[str, float]]:
    """Median tokens/s, by the number of samples made at once and by program."""
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompt = AutoTokenizer.from_pretrained(MODEL).encode(PROMPT)

    def run_peer(tokens: int, samples: int) -> list[int]:
        return run_transformers(model, prompt, tokens, samples)

    expected = run_peer(TOKENS, 1)
    if len(expected) != TOKENS or run_triax(TOKENS, 1) != expected:
        sys.exit("triax and transformers do not make the same tokens")

    medians = {}
    for samples in (1, 16):
        rates: dict[str, list[float]] = {}
        for _ in range(rounds):
            turn = {"triax": decoding_rate(run_triax, samples)}
            turn["transformers"] = decoding_rate(run_peer, samples)
            for name, rate in turn.items():
                print(f"  {name}: {rate:.1f} tokens/s", file=sys.stderr)
                rates.setdefault(name, []).append(rate)
        medians[samples] = {name: statistics.median(each) for name, each in rates.items()}
    return medians
