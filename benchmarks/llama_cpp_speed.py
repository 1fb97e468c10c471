"""Decoding one sample, and reading a prompt, with small weights: triax beside llama.cpp."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import gguf
import torch
from runs import TRIAX, dictionary_text
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

MODELS = {"openai-community/gpt2": "gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct": "llama"}
WEIGHTS = {"int8": gguf.GGMLQuantizationType.Q8_0, "bf16": gguf.GGMLQuantizationType.F16}
PROMPT_TOKENS = 512
NEW_TOKENS = 200


def write_gguf(
    model: PreTrainedModel, family: str, kind: gguf.GGMLQuantizationType, path: Path
) -> None:
    """Only for timing: it has no tokenizer, and Llama's rotary pairs keep transformers' order."""
    config = model.config
    writer = gguf.GGUFWriter(path, family)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    if family == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], config.num_hidden_layers)
    for own_name, parameter in model.named_parameters():
        name = names.get_name(own_name, try_suffixes=(".weight", ".bias"))
        is_transposed = family == "gpt2" and name.startswith("blk.") and parameter.dim() == 2
        values = (parameter.T if is_transposed else parameter).detach().numpy().copy()
        if values.ndim == 2 and not name.startswith("position"):
            writer.add_tensor(name, gguf.quants.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp_rates(model: Path) -> list[float]:
    """For the prompt and for decoding, each with or without flash attention as is faster."""
    words = ["llama-bench", "-m", str(model), "-p", str(PROMPT_TOKENS), "-n", str(NEW_TOKENS)]
    words += ["-fa", "0,1", "-r", "1", "-o", "json", "-t", str(len(os.sched_getaffinity(0)))]
    results = json.loads(subprocess.check_output(words, stderr=subprocess.DEVNULL))
    return [max(run["avg_ts"] for run in results if run[key]) for key in ("n_prompt", "n_gen")]


def triax_rates(name: str, precision: str, prompt: str) -> list[float]:
    """A run of one token from a short prompt is taken off, so that loading does not count."""

    def run(text: str, tokens: int) -> tuple[float, int]:
        words = [str(TRIAX), "generate", name, f"--prompt={text}", f"--precision={precision}"]
        words += [f"--max-tokens={tokens}", "--temperature=0", "--json"]
        start = time.perf_counter()
        output = subprocess.check_output(words, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        return time.perf_counter() - start, len(json.loads(output)["samples"][0]["tokens"])

    loading = statistics.median(run("The", 1)[0] for _ in range(3))
    seconds, made = run("The", NEW_TOKENS)
    return [(PROMPT_TOKENS - 1) / (run(prompt, 1)[0] - loading), (made - 1) / (seconds - loading)]


def measure(folder: Path, rounds: int) -> Iterator[tuple[str, str, str, float, float]]:
    """The model, the weights, the work, and the median tokens/s of triax and of llama.cpp."""
    text = dictionary_text()[100_000:110_000]
    for name, family in MODELS.items():
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name)
        prompt = str(tokenizer.decode(tokenizer.encode(text)[:PROMPT_TOKENS]))
        for precision, kind in WEIGHTS.items():
            write_gguf(model, family, kind, folder / "model.gguf")
            turns = []
            for _ in range(rounds):
                turns.append(
                    triax_rates(name, precision, prompt) + llama_cpp_rates(folder / "model.gguf")
                )
                print(f"  {name} in {precision}: {turns[-1]}", file=sys.stderr)
            rates = [statistics.median(each) for each in zip(*turns, strict=True)]
            for index, work in enumerate(("prompt", "decoding")):
                yield name, f"{precision} and {kind.name}", work, rates[index], rates[index + 2]
