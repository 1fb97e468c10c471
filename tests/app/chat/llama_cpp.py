"""llama_cpp.py TRIAX LLAMA_SERVER [MODEL...]: exports models to GGUF, and runs them in llama.cpp.

Without models, it takes random ones of each family and one that triax trains.
"""

import contextlib
import copy
import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy
import torch
from common import TEXT, serving, triax
from families import longrope, tokenizer_like_llama_2
from transformers import AutoConfig, AutoModelForCausalLM

SAMPLE = "It's 12345 times  better,\n\n\tisn't it? Grüße, 世界 😀 x=1;\n" + TEXT[:3000]
PROMPT = " ".join(TEXT.split()[:30])
SIZES = {"num_hidden_layers": 6, "hidden_size": 64, "intermediate_size": 96}
SIZES |= {"num_attention_heads": 4, "max_position_embeddings": 256, "pad_token_id": None}
GROUPED = {"num_key_value_heads": 2}
GEMMA = GROUPED | {"sliding_window": 11, "head_dim": 32, "query_pre_attn_scalar": 32}
SCALED = {"factor": 4.0, "original_max_position_embeddings": 64}
LLAMA_3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR = {"rope_type": "linear", "factor": 3.0}
BY_TYPE = {"full_attention": LINEAR | {"rope_theta": 900.0}}
BY_TYPE["sliding_attention"] = {"rope_type": "default", "rope_theta": 70.0}
LONG = longrope(8, 256) | {"max_position_embeddings": 1024}
LONG["rope_parameters"]["partial_rotary_factor"] = 1.0
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 3}
SETTINGS = {
    "llama": GROUPED | {"rope_parameters": LLAMA_3, "attention_bias": True, "mlp_bias": True},
    "mistral": GROUPED | {"head_dim": 32, "sliding_window": 200},
    "qwen2": GROUPED | {"rope_parameters": SCALED | {"rope_type": "yarn"}},
    "qwen3": GROUPED | {"head_dim": 32, "tie_word_embeddings": True, "rope_parameters": LINEAR},
    "olmo2": GROUPED | {"tie_word_embeddings": True},
    "gpt_neox": {},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA | {"rope_parameters": BY_TYPE},
    "phi3": GROUPED | LONG,
    "smollm3": GROUPED,
    "mixtral": GROUPED | {"num_local_experts": 4},
    "qwen3_moe": GROUPED | EXPERTS | {"moe_intermediate_size": 32, "norm_topk_prob": True},
    "olmoe": EXPERTS,
}
RUN = """
output = "trained"
model = { layers = 2, hidden = 64, heads = 4, kv_heads = 2, vocab = 520 }
data = { tokenizer = "tokenizer", sources = [{ name = "a", paths = ["tokens"] }] }
train = { steps = 30, sequence_length = 256, global_batch = 2 }
optimizer.lr = 0.003
"""


def write_models():
    tokenizer = tokenizer_like_llama_2(TEXT)
    common = SIZES | {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1}
    for name, settings in SETTINGS.items():
        torch.manual_seed(1)
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(name, **copy.deepcopy(common | settings))
        )
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        model.get_output_embeddings().weight.data[2:258] *= 0.1  # its server refuses broken UTF-8
        model.save_pretrained(name)
        tokenizer.save_pretrained(name)
    Path("text.txt").write_text(TEXT)
    Path("run.toml").write_text(RUN)
    triax("tokenizer", "train", "text.txt", "--vocab-size=512", "--output=tokenizer")
    triax("tokenize", "text.txt", "--tokenizer=tokenizer", "--output=tokens")
    triax("train", "run.toml")
    return [*SETTINGS, "trained"]


@contextlib.contextmanager
def llama_server(model, dtype):
    """Gives a function that posts to it."""
    file = Path(f"{dtype}.gguf")
    triax("export", model, "--format=gguf", f"--dtype={dtype}", f"--output={file}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def post(path, **body):
        return json.load(
            urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}", json.dumps(body).encode())
        )

    words = [
        sys.argv[2],
        "-m",
        file,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "256",
        "-np",
        "1",
        "-t",
        "1",
        "--offline",
    ]
    words += ["--cache-type-k", "f32", "--cache-type-v", "f32", "-fa", "off", "--no-warmup"]
    with open("log", "w") as log, subprocess.Popen(words, stdout=log, stderr=log) as server:
        try:
            while not answers(post):
                assert server.poll() is None, Path("log").read_text()[-2000:]
                time.sleep(0.05)
            yield post
        finally:
            server.kill()
            file.unlink()


def answers(post):
    with contextlib.suppress(OSError):
        return post("tokenize", content="a")


def check(model, dtypes):
    Path("sample.txt").write_text(SAMPLE)
    triax("tokenize", "sample.txt", f"--tokenizer={model}", "--output=sample", "--overwrite")
    ids = numpy.fromfile("sample.bin", numpy.uint16)[:-1].tolist()
    with serving(model, "--parallel=1") as url:
        asked = {"prompt": PROMPT, "temperature": 0, "max_tokens": 16, "logprobs": 0}
        reply = urllib.request.urlopen(f"{url}/completions", json.dumps(asked).encode())
        (own,) = json.load(reply)["choices"]
    for dtype in dtypes:
        with llama_server(model, dtype) as post:
            assert post("tokenize", content=SAMPLE, add_special=True)["tokens"] == ids, model
            theirs = post("completion", prompt=PROMPT, temperature=0, n_predict=16, n_probs=1)
            odds = [token["logprob"] for token in theirs["completion_probabilities"]]
            errors = [
                abs(a - b) for a, b in zip(odds, own["logprobs"]["token_logprobs"], strict=False)
            ]
            if dtype == "f16":
                print(f"{model}: log-probabilities differ by at most {max(errors):.1e}")
                assert theirs["content"] == own["text"] and max(errors) < 0.02, (
                    theirs["content"],
                    own,
                )
            # Coarser weights may change a later token.
            assert errors[0] < 0.2, (model, dtype)
            if "Instruct" in model:
                reply = post(
                    "v1/chat/completions",
                    messages=[{"role": "user", "content": "What is the capital of France?"}],
                    temperature=0,
                    max_tokens=40,
                )
                (choice,) = reply["choices"]
                assert choice["finish_reason"] == "stop" and "Paris" in choice["message"]["content"]


for name in sys.argv[3:] or write_models():
    check(name, ["f16", "bf16", "q8_0"] if name == "llama" or "Instruct" in name else ["f16"])
