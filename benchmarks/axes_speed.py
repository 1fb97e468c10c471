"""Experts beside a dense model and transformers, and what expert and context ranks cost."""

import json
import os
import subprocess
import sys
from functools import partial

import runs
from runs import Measurement, Settings, Workspace

# Eight experts, of which two are active. Its dense twin has one MLP as wide as those two.
MIXTURE: Settings = {"model.family": "mixtral", "model.layers": 6, "model.hidden": 512}
MIXTURE |= {"model.heads": 8, "model.mlp_hidden": 1024, "model.vocab": 8192}
MIXTURE |= {"train.sequence_length": 512, "train.global_batch": 16, "train.micro_batch": 8}
DENSE = MIXTURE | {"model.family": "llama", "model.mlp_hidden": 2048}
LONG = DENSE | {"train.sequence_length": 4096, "train.global_batch": 1, "train.micro_batch": 1}
TWO_THREADS: Settings = {"parallel.threads": 2}
ONE_THREAD: Settings = {"parallel.threads": 1}


def time_transformers(kernel: str, precision: str, steps: int) -> Measurement:
    script = runs.ROOT / "benchmarks/torch_experts.py"
    words = [sys.executable, str(script), json.dumps(MIXTURE), kernel, precision, str(steps)]
    environment = os.environ | {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}
    return Measurement(**json.loads(subprocess.check_output(words, env=environment)))


def measure(
    workspace: Workspace, rounds: int, steps: int, precision: str
) -> list[tuple[str, Measurement, str, Measurement]]:
    """Gives pairs of runs to compare. `precision` is that of transformers."""
    spread = {"parallel.data": 2, "parallel.expert": 2}
    triax = partial(workspace.time_triax, steps=steps)
    results = runs.alternate(
        rounds,
        {
            "experts": partial(triax, MIXTURE | TWO_THREADS),
            "dense": partial(triax, DENSE | TWO_THREADS),
            "expert 2": partial(triax, MIXTURE | ONE_THREAD | spread),
            "4,096 tokens": partial(triax, LONG | TWO_THREADS),
            "context 2": partial(triax, LONG | ONE_THREAD | {"parallel.context": 2}),
            "eager": partial(time_transformers, "eager", precision, steps),
            "grouped_mm": partial(time_transformers, "grouped_mm", precision, steps),
        },
    )
    kernel = max("eager", "grouped_mm", key=lambda name: results[name].tokens_per_s)
    results[f"transformers ({kernel})"] = results[kernel]
    pairs = [("experts", "dense"), ("experts", f"transformers ({kernel})")]
    pairs += [("expert 2", "experts"), ("context 2", "4,096 tokens")]
    return [(one, results[one], other, results[other]) for one, other in pairs]
