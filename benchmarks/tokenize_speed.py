"""Compares `triax tokenize` on one core with tiktoken and, if it is installed, gigatoken.

    python benchmarks/tokenize_speed.py FILE... --gpt2 FOLDER

FOLDER has GPT-2's vocabulary and merges. Each FILE is JSON Lines with a "text" field, or one
plain-text document. Use real text, and none of it twice: repetition flatters a word cache.

The programs run in turn, each round from a cold cache, and must give the same ids. triax is timed
as a whole process, which loads the tokenizer, reads and parses the input and writes its files. The
peers are timed only on encoding text that is already in memory.
"""

import argparse
import importlib
import importlib.util
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

END_OF_DOCUMENT = 50256
GPT2_PATTERN = (
    r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"""
)

Clock = Callable[[], float]
Run = Callable[[], tuple[float, Any]]  # gives seconds, and the ids of all documents in one array


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def read_documents(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        if path.suffix == ".jsonl":
            return [json.loads(line)["text"] for line in file if line.strip()]
        return [file.read()]


def find_pair(folder: Path) -> tuple[Path, Path]:
    if (folder / "encoder.json").exists():
        return folder / "encoder.json", folder / "vocab.bpe"
    return folder / "vocab.json", folder / "merges.txt"


def triax_run(program: Path, gpt2: Path, files: list[Path], clock: Clock) -> Run:
    def run() -> tuple[float, Any]:
        with tempfile.TemporaryDirectory() as folder:
            words = [str(program), "tokenize", *map(str, files), "--threads", "1"]
            words += ["--tokenizer", str(gpt2), "--output", f"{folder}/tokens"]
            start = clock()
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
            seconds = clock() - start
            ids = np.fromfile(f"{folder}/tokens.bin", dtype="<u2")
        return seconds, ids[ids != END_OF_DOCUMENT]

    return run


def tiktoken_run(gpt2: Path, documents: list[str], clock: Clock) -> Run:
    os.environ["TIKTOKEN_CACHE_DIR"] = ""  # read the local files, and keep no copy
    vocabulary, merges = find_pair(gpt2)
    load = importlib.import_module("tiktoken.load")
    ranks = load.data_gym_to_mergeable_bpe_ranks(str(merges), str(vocabulary))
    encoding = importlib.import_module("tiktoken").Encoding(
        "gpt2", pat_str=GPT2_PATTERN, mergeable_ranks=ranks, special_tokens={}
    )

    def run() -> tuple[float, Any]:
        start = clock()
        ids = [encoding.encode_ordinary(text) for text in documents]
        return clock() - start, np.concatenate(ids)

    return run


def gigatoken_run(gpt2: Path, documents: list[str], clock: Clock) -> Run:
    gigatoken = importlib.import_module("gigatoken")
    awkward = importlib.import_module("awkward")
    vocabulary, merges = (path.read_text(encoding="utf-8") for path in find_pair(gpt2))
    model = {"type": "BPE", "vocab": json.loads(vocabulary), "merges": merges.splitlines()[1:]}
    splitting = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    tokenizer_json = json.dumps({"added_tokens": [], "pre_tokenizer": splitting, "model": model})
    encoded = [text.encode() for text in documents]

    def run() -> tuple[float, Any]:
        tokenizer = gigatoken.Tokenizer.from_json(tokenizer_json)
        start = clock()
        ids = tokenizer.encode_batch(encoded, parallel=False)
        return clock() - start, awkward.flatten(ids).to_numpy()

    return run


def median_seconds(runs: dict[str, Run], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in runs}
    expected = None
    for _ in range(rounds):
        for name, run in runs.items():
            seconds, ids = run()
            times[name].append(seconds)
            expected = ids if expected is None else expected
            if not np.array_equal(ids, expected):
                raise SystemExit(f"{name} gives other ids than {next(iter(runs))}")
    return {name: statistics.median(values) for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--gpt2", required=True, type=Path, metavar="FOLDER")
    parser.add_argument("--triax", type=Path, default=Path(__file__).parents[1] / "build/bin/triax")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="time by CPU, on a busy machine")
    flags = parser.parse_args()

    clock: Clock = cpu_seconds if flags.cpu_time else time.perf_counter
    documents = [text for path in flags.files for text in read_documents(path)]
    megabytes = sum(len(text.encode()) for text in documents) / 1e6
    runs = {
        "tiktoken": tiktoken_run(flags.gpt2, documents, clock),
        "triax": triax_run(flags.triax, flags.gpt2, flags.files, clock),
    }
    if importlib.util.find_spec("gigatoken"):
        runs["gigatoken"] = gigatoken_run(flags.gpt2, documents, clock)
    seconds = median_seconds(runs, flags.rounds)

    with tempfile.TemporaryDirectory() as folder:
        word = Path(folder) / "word.txt"
        word.write_text("word")
        start_up = {"triax": triax_run(flags.triax, flags.gpt2, [word], clock)}
        start_up_seconds = median_seconds(start_up, flags.rounds)["triax"]

    kind = "CPU" if flags.cpu_time else "wall"
    print(f"{megabytes:.1f} MB, {len(documents):,} documents, median {kind} time of {flags.rounds}")
    print(f"{'':10}{'seconds':>9}{'MB/s':>9}{'x tiktoken':>12}")
    for name, value in seconds.items():
        print(f"{name:10}{value:9.3f}{megabytes / value:9.1f}{seconds['tiktoken'] / value:12.1f}")
    print(f"triax's time includes {start_up_seconds:.3f} s that a one-word input also takes")


if __name__ == "__main__":
    main()
