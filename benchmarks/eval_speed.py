"""Evaluation of GPT-2 124M in fp32: triax beside lm-evaluation-harness."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import harness_peer
import torch
from harness_peer import Prompting
from lm_eval.models.huggingface import HFLM
from runs import TRIAX

MODEL = "openai-community/gpt2"
BATCH_SIZES = (4, 16)

# Each task's file, and a number of examples that has about 8,000 tokens.
SAMPLES = {
    "lambada_openai": ("lambada/lambada_test.jsonl", 100),
    "hellaswag": ("hellaswag/hellaswag_val*.jsonl", 90),
    "piqa": ("piqa/valid.jsonl", 150),
    "winogrande": ("winogrande/dev.jsonl", 250),
    "boolq": ("boolq/val.jsonl", 55),
    "race": ("race/test/high", 18),
    "anli_r2": ("anli/R2/test.jsonl", 80),
    "wic": ("wic/val.jsonl", 150),
    "mmlu_anatomy": ("hub/mmlu/anatomy/test-*", 60),
    "gsm8k": ("hub/gsm8k/main/test-*", 16),
}
# The others have no shots. Both programs take the first ones of this split.
SHOTS = {"mmlu_anatomy": (5, "dev"), "gsm8k": (5, "train")}


@dataclass
class Comparison:
    task: str
    examples: int
    triax_seconds: float
    harness_seconds: float
    batch_size: int
    largest_difference: float  # of a log-likelihood


def time_triax(task: str, data: Path, limit: int, output: Path, prompting: Prompting) -> float:
    """The whole process, with loading the model."""
    words = [str(TRIAX), "eval", MODEL, f"--task={task}", f"--data={data}", f"--limit={limit}"]
    words += [f"--output={output}", "--overwrite"]
    if prompting.shots:
        words += [f"--shots={prompting.shots}", f"--shots-from={prompting.shots_from}"]
        words += ["--set=first_shots=true"]
    start = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    return time.perf_counter() - start


def compare(
    task: str, data: Path, limit: int, model: HFLM, output: Path, rounds: int
) -> Comparison:
    shots, split = SHOTS.get(task, (0, ""))
    prompting = Prompting(shots, min(data.parent.glob(f"{split}-*")) if shots else None)

    def run_harness(batch_size: int) -> tuple[float, list[harness_peer.Row]]:
        model.batch_size_per_gpu = batch_size
        result, examples = harness_peer.run_task(model, task, data, limit, prompting)
        return result["seconds"], examples

    batch_size = min(BATCH_SIZES, key=lambda size: run_harness(size)[0])
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(time_triax(task, data, limit, output, prompting))
        seconds, examples = run_harness(batch_size)
        theirs.append(seconds)
        print(f"  {task}: triax {ours[-1]:.1f} s, lm-eval {seconds:.1f} s", file=sys.stderr)
    scored = harness_peer.read_json_lines(min(output.glob(f"{task}[.-]*jsonl")))
    difference = harness_peer.compare(examples, scored)["largest_difference"]
    medians = statistics.median(ours), statistics.median(theirs)
    return Comparison(task, limit, *medians, batch_size, difference)


def measure(sets: Path, folder: Path, rounds: int) -> Iterator[Comparison]:
    """For each task that has its file under `sets`. The harness gets its fastest batch size."""
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model = HFLM(MODEL, device="cpu", dtype="float32")
    for task, (pattern, limit) in SAMPLES.items():
        if data := min(sets.glob(pattern), default=None):
            yield compare(task, data, limit, model, folder / "scores", rounds)
        else:
            print(f"  {task}: {sets / pattern} is missing", file=sys.stderr)
