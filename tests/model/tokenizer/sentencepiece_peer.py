"""sentencepiece_peer.py MODEL: writes a SentencePiece model in the forms that families give it.

It works in a folder with the file `text`. Each form gets NAME.json, and NAME.ids with the ids that
transformers' version of tokenizers gives when it reads special tokens in the text.
"""

import importlib
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from transformers import LlamaTokenizer

# mypy would check it against version 1, which the linters' environment has and transformers lacks.
tokenizers = importlib.import_module("tokenizers")

REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
PREPEND = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, REPLACE]}
AT_SPACES = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"}


def with_tokens(file: dict[str, Any], texts: list[str], **flags: bool) -> dict[str, Any]:
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(file))
    tokenizer.add_tokens([tokenizers.AddedToken(text, **flags) for text in texts])
    return json.loads(tokenizer.to_str())


def forms_of(mistral: dict[str, Any]) -> dict[str, Any]:
    llama2 = mistral | {"normalizer": PREPEND, "pre_tokenizer": None}
    gemma = mistral | {"normalizer": REPLACE, "pre_tokenizer": AT_SPACES | {"invert": False}}
    old_metaspace = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    return {
        "mistral": with_tokens(mistral, ["oftex", " we"], normalized=True),
        "llama2": with_tokens(llama2, ["<tool_call>", "the"], normalized=True),
        "phi3": with_tokens(llama2, ["<tool_call>", "und"], normalized=False, rstrip=True),
        "gemma": with_tokens(gemma, ["\n\n", "▁▁", "<tool_call>"], normalized=False),
        "split": with_tokens(mistral | {"pre_tokenizer": old_metaspace}, ["der"], lstrip=True),
    }


def main() -> None:
    Path("model").mkdir()
    shutil.copy(sys.argv[1], "model/tokenizer.model")
    converted = json.loads(LlamaTokenizer.from_pretrained("model").backend_tokenizer.to_str())
    text = Path("text").read_bytes().decode()
    for name, file in forms_of(converted).items():
        Path(f"{name}.json").write_text(json.dumps(file))
        encoding = tokenizers.Tokenizer.from_file(f"{name}.json").encode(
            text, add_special_tokens=False
        )
        Path(f"{name}.ids").write_text(" ".join(map(str, encoding.ids)))


if __name__ == "__main__":
    main()
