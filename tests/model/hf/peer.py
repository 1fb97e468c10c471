"""peer.py TRIAX [--random | --families] [--loss] [NAME=MODEL...]: runs models in transformers.

It works in a folder with prompt.txt and text.txt. --random adds tiny models that transformers
writes there, and --families those of families.py.
Each model is exported to NAME.export, and each folder that transformers can load gets
NAME.import.* or NAME.export.*: the prompt's ids, the logits after its first token, its half and its
whole, the greedy ids, their text and the text's ids.
With --loss, each model instead gets NAME.ids, the packed documents of documents.jsonl, and
NAME.loss, its loss on them.
"""

import importlib
import json
import logging
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from families import write_families
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, LlamaConfig

# mypy would check it against version 1, which the linters' environment has and transformers lacks.
tokenizers = importlib.import_module("tokenizers")

NEW_TOKENS = 16
SEQUENCE_LENGTH = 16
LLAMA_3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PROMPT = Path("prompt.txt").read_bytes().decode()
TEXT = Path("text.txt").read_bytes().decode()


class Complaints(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def tokenizer_like_llama_3() -> Any:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(
        [
            tokenizers.pre_tokenizers.Split(tokenizers.Regex(LLAMA_3_PATTERN), "isolated"),
            tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<|start|>", "<|stop|>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    template = tokenizers.processors.TemplateProcessing(
        "<|start|> $A", special_tokens=[("<|start|>", 0)]
    )
    tokenizer.post_processor = tokenizers.processors.Sequence(
        [tokenizers.processors.ByteLevel(), template]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<|start|>",
        eos_token="<|stop|>",
        chat_template="{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
    )


def write_random_models() -> dict[str, str]:
    tokenizer = tokenizer_like_llama_3()
    common = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1}
    gpt2 = {"n_layer": 2, "n_embd": 48, "n_head": 3, "n_positions": 256, **common}
    llama = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 90, **common}
    llama |= {"num_attention_heads": 4, "max_position_embeddings": 256}
    scaled = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
    scaled |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    cases = {
        "gpt2-f16": (GPT2Config(**gpt2), torch.float16),
        "gpt2-untied": (GPT2Config(**gpt2, n_inner=50, tie_word_embeddings=False), torch.float32),
        "llama-bf16": (LlamaConfig(**llama, tie_word_embeddings=True), torch.bfloat16),
        "llama-scaled": (
            LlamaConfig(**llama, num_key_value_heads=2, rope_parameters=scaled),
            torch.float32,
        ),
    }
    torch.manual_seed(1)
    for name, (config, dtype) in cases.items():
        model = AutoModelForCausalLM.from_config(config)
        # Fresh biases and gains are all alike, which would hide a mix-up.
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
        shard_size = "60KB" if dtype == torch.float32 else "1GB"
        model.to(dtype).save_pretrained(name, max_shard_size=shard_size)
        tokenizer.save_pretrained(name)
    return {name: name for name in cases}


def record(folder: str, prefix: str) -> Any:
    """Writes the results of one folder, and gives its tokenizer."""
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", experts_implementation="eager"
    )
    imported = prefix.endswith("import")
    # AutoTokenizer takes any Qwen 2 to have Qwen's tokenizer, unless an export tells it otherwise.
    is_misread = imported and model.config.model_type == "qwen2"
    loader: Any = transformers.PreTrainedTokenizerFast if is_misread else AutoTokenizer
    tokenizer = loader.from_pretrained(folder)
    inputs = tokenizer(PROMPT, return_tensors="pt")
    prompt = inputs.input_ids
    prompt.int().numpy().tofile(f"{prefix}.prompt")
    lengths = [1, prompt.shape[1] // 2, prompt.shape[1]]
    logits = [model(prompt[:, :length]).logits[0, -1] for length in lengths]
    torch.cat(logits).numpy().tofile(f"{prefix}.logits")
    if not Path(prefix).with_suffix(".import.greedy").exists():
        # A cache would keep LongRoPE's short frequencies for the early tokens of a long text.
        options = {"max_new_tokens": NEW_TOKENS, "use_cache": model.config.model_type != "phi3"}
        new_ids = model.generate(**inputs, do_sample=False, **options)[0, prompt.shape[1] :]
        new_ids = new_ids[new_ids != tokenizer.eos_token_id]
        new_ids.int().numpy().tofile(f"{prefix}.greedy_ids")
        Path(f"{prefix}.greedy").write_bytes(tokenizer.decode(new_ids).encode())

    # Given GPT2Tokenizer as its class, transformers drops tokenizer.json's splitting of digits.
    plain = (
        tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
        if imported
        else tokenizer._tokenizer
    )
    text_ids = plain.encode(TEXT, add_special_tokens=False).ids
    torch.tensor(text_ids, dtype=torch.int32).numpy().tofile(f"{prefix}.text")
    return tokenizer


def special_tokens(tokenizer: Any) -> list[Any]:
    names = ["bos_token_id", "eos_token_id", "pad_token_id", "chat_template"]
    return [len(tokenizer), *(getattr(tokenizer, name) for name in names)]


def compare(triax: str, name: str, folder: str) -> None:
    export = f"{name}.export"
    config = Path(folder, "config.json")
    dtype = "bf16" if config.exists() and '"bfloat16"' in config.read_text() else "fp32"
    subprocess.run([triax, "export", folder, "--output", export, "--dtype", dtype], check=True)
    original = record(folder, f"{name}.import") if config.exists() else None

    complaints = Complaints()
    transformers.logging.add_handler(complaints)
    with warnings.catch_warnings(action="error", category=UserWarning):
        exported = record(export, export)
    transformers.logging.remove_handler(complaints)
    assert not complaints.messages, (name, complaints.messages)
    if original is None:
        assert exported.eos_token == "<|endoftext|>", name
    else:
        assert special_tokens(exported) == special_tokens(original), name


def record_loss(name: str, folder: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = []
    for line in Path("documents.jsonl").read_text().splitlines():
        ids += [*tokenizer(json.loads(line)["text"]).input_ids, tokenizer.eos_token_id]
    torch.tensor(ids, dtype=torch.int32).numpy().tofile(f"{name}.ids")
    samples = torch.tensor(ids).unfold(0, SEQUENCE_LENGTH + 1, SEQUENCE_LENGTH).contiguous()
    Path(f"{name}.loss").write_text(str(model(samples, labels=samples).loss.item()))


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    folders = write_random_models() if "--random" in sys.argv else {}
    if "--families" in sys.argv:
        folders = {name: name for name in write_families(TEXT, PROMPT)}
    folders |= dict(word.split("=", 1) for word in sys.argv[2:] if "=" in word)
    for name, folder in folders.items():
        if "--loss" in sys.argv:
            record_loss(name, folder)
        else:
            compare(sys.argv[1], name, folder)


if __name__ == "__main__":
    main()
