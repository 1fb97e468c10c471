"""Runs lm-evaluation-harness's own tasks on local files, to compare `triax eval` with it.

    python benchmarks/harness_peer.py MODEL --task piqa=piqa/valid.jsonl --limit 20 --output DIR

Each --task is NAME=PATH, with a file as its authors publish it (for race, the folder test/high),
or a Parquet file of the Hub's. MMLU goes by subject, as in mmlu_anatomy. With --shots, the shots
are the first examples of --shots-from, as triax takes them with first_shots = true.
The task's YAML and code are the installed harness's; only its download is replaced. `perplexity`
takes JSON Lines or one plain-text document, and uses the harness's rolling windows.

DIR gets results.json and NAME.examples.jsonl, in the form that `triax eval --output` writes, and
--compare names such a folder of triax's. Each result has `seconds`: building, tokenizing and
scoring the requests, without loading the model or the data. The model runs in fp32 on the CPU.
"""

import argparse
import gzip
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import lm_eval.tasks
import pyarrow.parquet
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask
from lm_eval.evaluator import evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks._yaml_loader import load_yaml

Row = dict[str, Any]

VERDICTS = ("acc", "acc_norm", "exact_match", "exact_match_flexible")
TASK_FILES = {
    "anli_r1": "anli/anli_r1.yaml",
    "anli_r2": "anli/anli_r2.yaml",
    "anli_r3": "anli/anli_r3.yaml",
    "arc_challenge": "arc/arc_challenge.yaml",
    "arc_easy": "arc/arc_easy.yaml",
    "commonsense_qa": "commonsense_qa/default.yaml",
    "copa": "super_glue/copa/default.yaml",
    "gsm8k": "gsm8k/gsm8k.yaml",
    "nq_open": "nq_open/nq_open.yaml",
    "openbookqa": "openbookqa/openbookqa.yaml",
    "sciq": "sciq/sciq.yaml",
    "social_iqa": "siqa/siqa.yaml",
    "triviaqa": "triviaqa/default.yaml",
    "truthfulqa_mc2": "truthfulqa/truthfulqa_mc2.yaml",
    "boolq": "super_glue/boolq/default.yaml",
    "hellaswag": "hellaswag/hellaswag.yaml",
    "lambada_openai": "lambada/lambada_openai.yaml",
    "piqa": "piqa/piqa.yaml",
    "race": "race/race.yaml",
    "wic": "super_glue/wic/default.yaml",
    "wikitext": "wikitext/wikitext.yaml",
    "winogrande": "winogrande/default.yaml",
}


def read_json_lines(path: Path) -> list[Row]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def race_row(path: Path) -> Row:
    passage = json.loads(path.read_text(encoding="utf-8"))
    parts = zip(passage["questions"], passage["answers"], passage["options"], strict=True)
    problems = [{"question": q, "answer": a, "options": o} for q, a, o in parts]
    return {"article": passage["article"], "problems": str(problems)}


def hub_rows(name: str, path: Path) -> list[Row]:
    """The set with the fields that the harness's copy on the Hub has."""
    if name == "race":
        rows = [race_row(file) for file in sorted(path.glob("*.txt"))]
        return [row for row in rows if row["problems"] != "[]"]
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    rows = read_json_lines(path)
    if name == "piqa":
        labels = path.with_name(f"{path.stem}-labels.lst").read_text().split()
        return [row | {"label": int(label)} for row, label in zip(rows, labels, strict=True)]
    if name.startswith("anli"):
        return [
            {
                "premise": r["context"],
                "hypothesis": r["hypothesis"],
                "label": "enc".index(r["label"]),
            }
            for r in rows
        ]
    if name in ("boolq", "wic"):
        return [row | {"label": int(row["label"])} for row in rows]
    if name == "hellaswag":
        fields = ("activity_label", "ctx_a", "ctx_b", "endings")
        return [{key: row[key] for key in fields} | {"label": str(row["label"])} for row in rows]
    return rows


@dataclass
class Prompting:
    shots: int = 0
    shots_from: Path | None = None
    chat: bool = False
    max_tokens: int | None = None  # of a generated answer


def harness_task(name: str, rows: list[Row], prompting: Prompting) -> ConfigurableTask:
    file = f"mmlu/default/{name}.yaml" if name.startswith("mmlu_") else TASK_FILES[name]
    config = load_yaml(Path(lm_eval.tasks.__file__).parent / file)
    data = datasets.Dataset.from_list(rows)
    sets = {config.get(f"{kind}_split"): data for kind in ("training", "validation", "test")}
    sets["shots"] = data
    if prompting.shots_from:
        sets["shots"] = datasets.Dataset.from_list(hub_rows(name, prompting.shots_from))
    config["custom_dataset"] = lambda **_: {split: sets[split] for split in sets if split}
    config |= {"num_fewshot": prompting.shots, "fewshot_split": "shots"}
    config["fewshot_config"] = {"sampler": "first_n"}
    if prompting.max_tokens and "generation_kwargs" in config:
        config["generation_kwargs"]["max_gen_toks"] = prompting.max_tokens
    return ConfigurableTask(config=config)


def generated_examples(samples: list[Row]) -> list[Row]:
    """The harness lists each example once for each way of finding its answer."""
    examples: dict[int, Row] = {}
    for sample in samples:
        texts = {"context": sample["arguments"][0][0], "generated": sample["resps"][0][0]}
        metric = "exact_match_flexible" if "flexible" in sample["filter"] else "exact_match"
        examples.setdefault(sample["doc_id"], texts)[metric] = int(sample["exact_match"])
    return list(examples.values())


def run_task(
    model: HFLM, name: str, path: Path, limit: int | None, prompting: Prompting | None = None
) -> tuple[Row, list[Row]]:
    prompting = prompting or Prompting()
    task = harness_task(name, hub_rows(name, path)[:limit], prompting)
    chat = {"apply_chat_template": prompting.chat, "fewshot_as_multiturn": prompting.chat}
    start = time.perf_counter()
    # With no iterations means get no errors; a few keep LAMBADA's bootstrap out of the time.
    report = evaluate(model, {"tasks": {name: task}, "groups": {}}, bootstrap_iters=10, **chat)
    result = {"task": name, "seconds": time.perf_counter() - start}
    for key, value in report["results"][name].items():
        if key.endswith(",none") and not key.startswith("perplexity_stderr"):
            result[key.removesuffix(",none")] = value
    if task.OUTPUT_TYPE == "loglikelihood_rolling":
        examples = [{"log_probability": s["filtered_resps"][0]} for s in report["samples"][name]]
        return result | {"examples": len(examples)}, examples
    if task.OUTPUT_TYPE == "generate_until":
        examples = generated_examples(report["samples"][name])
        return result | {"examples": len(examples)}, examples
    examples = []
    for sample in report["samples"][name]:
        pairs = zip(sample["arguments"], sample["filtered_resps"], strict=True)
        candidates = [
            {"context": a[0], "continuation": a[1], "log_probability": r[0], "greedy": r[1]}
            for a, r in pairs
        ]
        verdicts = {key: float(sample[key]) for key in ("acc", "acc_norm") if key in sample}
        examples.append({"index": sample["doc_id"], **verdicts, "candidates": candidates})
    return result | {"examples": len(examples)}, examples


def run_perplexity(model: HFLM, path: Path, limit: int | None) -> tuple[Row, list[Row]]:
    if path.suffix == ".txt":
        texts = [path.read_text(encoding="utf-8")]
    else:
        texts = [row["text"] for row in read_json_lines(path) if row["text"]][:limit]
    requests = [Instance("loglikelihood_rolling", {}, (text,), 0) for text in texts]
    start = time.perf_counter()
    scores = model.loglikelihood_rolling(requests)
    result = {"task": "perplexity", "seconds": time.perf_counter() - start, "examples": len(texts)}
    return result, [{"index": i, "log_probability": score} for i, score in enumerate(scores)]


def compare(theirs: list[Row], ours: list[Row]) -> Row:
    """How triax's examples differ from the harness's."""
    largest, texts, verdicts = 0.0, 0, 0
    for their, our in zip(theirs, ours, strict=True):
        verdicts += any(abs(their[key] - our[key]) > 1e-3 for key in VERDICTS if key in their)
        pairs = zip(their.get("candidates", [their]), our.get("candidates", [our]), strict=True)
        for a, b in pairs:
            largest = max(largest, abs(a.get("log_probability", 0) - b.get("log_probability", 0)))
            texts += any(
                a.get(key) != b.get(key) for key in ("context", "continuation", "generated")
            )
    return {"largest_difference": largest, "other_texts": texts, "other_verdicts": verdicts}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a Hugging Face folder or a Hub name")
    parser.add_argument("--task", action="append", required=True, metavar="NAME=PATH")
    parser.add_argument("--limit", type=int, help="score only the first N examples of each")
    parser.add_argument("--shots", type=int, default=0)
    parser.add_argument("--shots-from", type=Path)
    parser.add_argument("--chat", action="store_true", help="apply the model's chat template")
    parser.add_argument("--max-tokens", type=int, help="of a generated answer")
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--max-length", type=int, help="default: the model's positions")
    parser.add_argument("--fp64-softmax", action="store_true", help="slower, but nearer the truth")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--compare", type=Path, metavar="DIR", help="what `triax eval` wrote")
    flags = parser.parse_args()
    tasks = [word.partition("=")[::2] for word in flags.task]
    for name, path in tasks:
        is_known = name in [*TASK_FILES, "perplexity"] or name.startswith("mmlu_")
        if not is_known or not path or not Path(path).exists():
            parser.error(f"--task {name}={path}: give one of {[*TASK_FILES]} and an existing path")

    model = HFLM(
        flags.model,
        device="cpu",
        dtype="float32",
        batch_size=flags.batch_size,
        max_length=flags.max_length,
        softmax_dtype="float64" if flags.fp64_softmax else None,
    )
    flags.output.mkdir(parents=True, exist_ok=True)
    prompting = Prompting(flags.shots, flags.shots_from, flags.chat, flags.max_tokens)
    results = []
    for name, path in tasks:
        if name == "perplexity":
            result, examples = run_perplexity(model, Path(path), flags.limit)
        else:
            result, examples = run_task(model, name, Path(path), flags.limit, prompting)
        file = f"{name}{f'-{flags.shots}shot' if flags.shots else ''}.examples.jsonl"
        (flags.output / file).write_text("".join(json.dumps(row) + "\n" for row in examples))
        if flags.compare:
            result |= compare(examples, read_json_lines(flags.compare / file))
        results.append(result)
    report = json.dumps({"model": flags.model, "results": results}, indent=2)
    (flags.output / "results.json").write_text(report + "\n")
    print(report)


if __name__ == "__main__":
    main()
