"""One step on packed conversations, beside transformers and PEFT on each conversation alone."""

import json
import shutil
from pathlib import Path

import peft
import torch
from common import CHATML, TEXT, triax, write_lines
from families import random_models, tokenizer_like_llama_2
from transformers import AutoModelForCausalLM, GPT2Config

# With eps = 1, AdamW's first step is -lr * g / (|g| + 1), from which the gradient follows.
LR = 64
# The conversations fill at most four samples, so a batch is a whole number of epochs.
RUN = f"""
precision = "fp32"
data.sources = [{{ name = "chat", paths = ["chat"] }}]
validation.fraction = 0
train = {{ steps = 1, sequence_length = 200, global_batch = 12 }}
optimizer = {{ lr = {LR}, eps = 1, weight_decay = 0, clip_norm = 0 }}
lr_schedule = {{ kind = "constant", warmup_steps = 0 }}
"""
LAYOUT = "parallel={tensor=2, pipeline=2, data=2, zero=3, sequence_parallel=true}"


def conversations():
    words = TEXT.split()
    for i, count in enumerate([2, 4, 2, 6, 2, 4, 2, 2]):
        texts = [" ".join(words[9 * i + j : 9 * i + j + 1 + (i + j) % 5]) for j in range(count)]
        yield [{"role": ("user", "assistant")[j % 2], "content": t} for j, t in enumerate(texts)]


def backward(model, tokenizer):
    """Gives the mean loss over all learned tokens."""
    sums, learned = [], 0
    for messages in conversations():
        marked = tokenizer.apply_chat_template(
            messages, return_assistant_tokens_mask=True, return_tensors="pt"
        )
        ids, mask = marked["input_ids"], marked["assistant_masks"][0, 1:].bool()
        logits = model(ids).logits[0, :-1]
        sums.append(
            torch.nn.functional.cross_entropy(logits[mask], ids[0, 1:][mask], reduction="sum")
        )
        learned += int(mask.sum())
    loss = sum(sums) / learned
    loss.backward()
    return loss.item()


def train(name, *settings):
    triax(
        "train",
        "run.toml",
        *(f"--set={s}" for s in [f"output={name}.run", f"model.from=./{name}", *settings]),
    )
    (line,) = Path(f"{name}.run/metrics.jsonl").read_text().splitlines()
    return json.loads(line)["loss"]


def compare(name, loss, model, expected_loss, trained):
    worst = abs(loss / expected_loss - 1)
    parameters = {key: p for key, p in model.named_parameters() if p.requires_grad}
    whole = torch.cat([p.grad.flatten() for p in parameters.values()]).norm()
    for key, parameter in parameters.items():
        step = (parameter - trained.get_parameter(key)).detach().double() / LR
        error = (step / (1 - step.abs()) - parameter.grad).norm()
        worst = max(worst, float(error / (parameter.grad.norm() + 1e-3 * whole)))
    print(f"{name}: the loss and the gradients differ by at most {worst:.1e}")
    assert worst < 1e-4


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")


def expect_same_logits(one, other):
    ids = torch.arange(20)[None]
    assert torch.allclose(one(ids).logits, other(ids).logits, atol=2e-4, rtol=2e-4)


def check_adapters(name, tokenizer, targets, layout):
    config = peft.LoraConfig(
        r=3,
        lora_alpha=5,
        target_modules=targets or "all-linear",
        init_lora_weights=False,
        task_type="CAUSAL_LM",
    )
    model = peft.get_peft_model(load(name), config).eval()
    adapter = f"{name}-lora"
    model.save_pretrained(adapter)
    triax("export", f"./{adapter}", "--output", f"{adapter}.merged")
    expect_same_logits(load(f"{adapter}.merged"), model)

    expected = backward(model, tokenizer)
    loss = train(
        adapter,
        f"lora={{rank=3, alpha=5, targets={targets}}}" if targets else "lora={rank=3, alpha=5}",
        *layout,
    )
    shutil.move(name, f"{name}.moved")
    triax("export", f"{adapter}.run", "--format=peft", "--output", f"{adapter}.out")
    trained = peft.AutoPeftModelForCausalLM.from_pretrained(
        f"{adapter}.out", attn_implementation="eager"
    )
    compare(adapter, loss, model, expected, trained)
    triax("export", f"{adapter}.run", "--output", f"{adapter}.run.merged")
    merged = trained.merge_and_unload()
    for key, parameter in load(f"{adapter}.run.merged").named_parameters():
        assert torch.allclose(parameter, merged.get_parameter(key), atol=1e-4), key


def main():
    torch.set_num_threads(1)
    tokenizer = tokenizer_like_llama_2(TEXT)
    tokenizer.chat_template = CHATML
    with torch.no_grad():
        models = dict(random_models(tokenizer, "a"))
    sizes = {"n_layer": 2, "n_embd": 48, "n_head": 4, "n_positions": 200}
    models["gpt2"] = AutoModelForCausalLM.from_config(
        GPT2Config(**sizes, vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=1)
    )
    tokenizer.save_pretrained("tokenizer")
    Path("run.toml").write_text(RUN)
    write_lines("chat.jsonl", ({"messages": messages} for messages in conversations()))
    triax("tokenize", "chat.jsonl", "--chat", "--tokenizer=tokenizer", "--output=chat")
    cases = {
        "llama": ["q_proj", "v_proj", "up_proj"],
        "qwen3": [],
        "gemma2": [],
        "gpt_neox": [],
        "gpt2": [],
    }
    for index, (name, targets) in enumerate(cases.items()):
        model = models[name].eval()
        model.save_pretrained(name)
        tokenizer.save_pretrained(name)
        layout = [LAYOUT] if index % 2 == 0 else []
        loss = train(name, *layout)
        triax("export", f"{name}.run", "--output", f"{name}.out")
        compare(name, loss, model, backward(model, tokenizer), load(f"{name}.out"))
        check_adapters(name, tokenizer, targets, layout)


main()
