"""Greedy generation with GPT-2 124M in fp32: triax beside transformers and llama.cpp."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import gguf
import torch
from runs import TRIAX
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

MODEL = "openai-community/gpt2"
PROMPT = "The history of the printing press begins"
TOKENS = 200

# llama.cpp's names for the parts of transformers' names.
GGUF_NAMES = {
    "transformer.wte": "token_embd",
    "transformer.wpe": "position_embd",
    "transformer.ln_f": "output_norm",
    "transformer.h.": "blk.",
    "ln_1": "attn_norm",
    "attn.c_attn": "attn_qkv",
    "attn.c_proj": "attn_output",
    "ln_2": "ffn_norm",
    "mlp.c_fc": "ffn_up",
    "mlp.c_proj": "ffn_down",
}


def write_gguf(model: PreTrainedModel, path: Path) -> None:
    """The weights in fp32, without a tokenizer, which llama-bench does not use."""
    config = model.config
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    for name, values in model.named_parameters():
        for theirs, ours in GGUF_NAMES.items():
            name = name.replace(theirs, ours)
        is_transposed = name.startswith("blk.") and values.dim() == 2
        writer.add_tensor(name, (values.T if is_transposed else values).detach().numpy().copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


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


def llama_cpp_rate(program: str, model: Path) -> float:
    words = [program, "-m", str(model), "-p", "0", "-n", str(TOKENS), "-r", "1", "-o", "json"]
    words += ["-t", str(len(os.sched_getaffinity(0)))]
    return json.loads(subprocess.check_output(words, stderr=subprocess.DEVNULL))[0]["avg_ts"]


def measure(folder: Path, rounds: int, llama_bench: str | None) -> dict[int, dict[str, float]]:
    """Median tokens/s, by the number of samples made at once and by program."""
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompt = AutoTokenizer.from_pretrained(MODEL).encode(PROMPT)

    def run_peer(tokens: int, samples: int) -> list[int]:
        return run_transformers(model, prompt, tokens, samples)

    expected = run_peer(TOKENS, 1)
    if len(expected) != TOKENS or run_triax(TOKENS, 1) != expected:
        sys.exit("triax and transformers do not make the same tokens")
    if llama_bench:
        write_gguf(model, folder / "model.gguf")

    medians = {}
    for samples in (1, 16):
        rates: dict[str, list[float]] = {}
        for _ in range(rounds):
            turn = {"triax": decoding_rate(run_triax, samples)}
            turn["transformers"] = decoding_rate(run_peer, samples)
            if llama_bench and samples == 1:
                turn["llama.cpp"] = llama_cpp_rate(llama_bench, folder / "model.gguf")
            for name, rate in turn.items():
                print(f"  {name}: {rate:.1f} tokens/s", file=sys.stderr)
                rates.setdefault(name, []).append(rate)
        medians[samples] = {name: statistics.median(each) for name, each in rates.items()}
    return medians
