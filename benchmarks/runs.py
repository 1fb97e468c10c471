"""Starts timed training runs of triax and of the PyTorch baseline."""

import gzip
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapes import SHAPES

ROOT = Path(__file__).resolve().parent.parent
TRIAX = ROOT / "build/bin/triax"
FORTUNES = Path("/usr/share/games/fortunes")
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")  # 40 MB of English, from dict-gcide
WARM_UP_STEPS = 1  # triax reserves and touches its memory before the first; PyTorch takes two

RUN_FILE = """
output = "run"
[data]
tokenizer = "tokenizer"
sources = [{ name = "text", paths = ["tokens"] }]
[validation]
fraction = 0
[optimizer]
lr = 1e-4
"""

Settings = dict[str, object]


@dataclass
class Measurement:
    tokens_per_s: float
    peak_mib: float


def fortune_files() -> list[Path]:
    return sorted(path for path in FORTUNES.iterdir() if path.is_file() and not path.suffix)


def write_python_text(folder: Path) -> list[Path]:
    """Real text that every machine with Python has, in ASCII, with a document for each function."""
    files = sorted(Path(os.__file__).parent.glob("*.py"))
    text = re.sub(r"[^ -~\n]", "", "".join(path.read_text(errors="ignore") for path in files))
    (folder / "text.txt").write_text(re.sub(r"(?m)^(?= *(def|class) )", "%\n", text))
    return [folder / "text.txt"]


def dictionary_text() -> str:
    return gzip.decompress(DICTIONARY.read_bytes()).decode(errors="ignore")  # a few bad bytes


def flops_per_token(shape: str) -> int:
    """Of the matrix products, forward and backward, with attention counted as causal."""
    layers, hidden, _, vocab, length, _ = SHAPES[shape]
    return 72 * layers * hidden**2 + 6 * layers * hidden * length + 6 * hidden * vocab


def shape_settings(shape: str) -> Settings:
    keys = ["model.layers", "model.hidden", "model.heads", "model.vocab"]
    keys += ["train.sequence_length", "train.global_batch"]
    return dict(zip(keys, SHAPES[shape], strict=True))


def environment_for_triax() -> dict[str, str]:
    """A bundle brings libraries for triax, which Python and PyTorch must not load."""
    folders = [os.environ.get(name) for name in ("TRIAX_LIBRARIES", "LD_LIBRARY_PATH")]
    return os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def alternate(rounds: int, runs: dict[str, Callable[[], Measurement]]) -> dict[str, Measurement]:
    """Takes turns, so that a slow spell of the machine hits all alike, and gives the medians."""
    results: dict[str, list[Measurement]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            results[name].append(run())
            print(f"  {name}: {results[name][-1].tokens_per_s:,.0f} tokens/s", file=sys.stderr)
    return {
        name: Measurement(
            statistics.median(result.tokens_per_s for result in measured),
            statistics.median(result.peak_mib for result in measured),
        )
        for name, measured in results.items()
    }


class Workspace:
    """A folder with real text as tokens, in which one run after another is trained."""

    def __init__(self, folder: Path, files: list[Path] | None = None, vocab: int = 8192) -> None:
        self.folder = folder
        self.notes: set[str] = set()
        (folder / "run.toml").write_text(RUN_FILE)
        text = [*map(str, files or fortune_files()), "--separator", "%"]
        self.call(
            [TRIAX, "tokenizer", "train", *text, f"--vocab-size={vocab}", "--output=tokenizer"]
        )
        self.call([TRIAX, "tokenize", *text, "--tokenizer=tokenizer", "--output=tokens"])

    def call(self, words: list[Any]) -> float:
        """Runs a program to its end, and gives its peak resident memory in MiB."""
        log = self.folder / "log"
        with log.open("w") as file:
            child = subprocess.Popen(
                words, cwd=self.folder, stdout=file, stderr=file, env=environment_for_triax()
            )
            _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(log.read_text())
        for line in log.read_text().splitlines():
            if line.startswith(("note:", "warning:")) and line not in self.notes:
                self.notes.add(line)
                print(f"  triax: {line}", file=sys.stderr)
        return usage.ru_maxrss / 1024

    def train(self, settings: Settings, processes: int = 0) -> float:
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        return self.resume(settings, processes)

    def resume(self, settings: Settings, processes: int = 0) -> float:
        launcher = ["mpirun", "--allow-run-as-root", "-n", str(processes)] if processes else []
        overrides = [f"--set={key}={value}" for key, value in settings.items()]
        return self.call([*launcher, TRIAX, "train", "run.toml", *overrides])

    def plan(self, settings: Settings) -> dict[str, Any]:
        overrides = [f"--set={key}={value}" for key, value in settings.items()]
        words = [str(TRIAX), "plan", "run.toml", "--json", *overrides]
        with tempfile.TemporaryDirectory() as cache:  # so that each plan times the machine anew
            environment = os.environ | {"TRIAX_CACHE": cache}
            return json.loads(subprocess.check_output(words, cwd=self.folder, env=environment))

    def slow_paths(self) -> list[str]:
        """But for document masks on a GPU for which cuDNN has no such kernel."""
        excuses = ("SM8X and SM12X", "only supported in Hopper and above")  # cuDNN's words
        return [n for n in self.notes if "slow" in n and not any(e in n for e in excuses)]

    def metric(self, field: str) -> list[float]:
        return [line[field] for line in read_lines(self.folder / "run/metrics.jsonl")]

    def events(self, kind: str) -> list[dict[str, Any]]:
        return [e for e in read_lines(self.folder / "run/events.jsonl") if e["event"] == kind]

    def time_triax(self, settings: Settings, steps: int, processes: int = 0) -> Measurement:
        peak_mib = self.train(settings | {"train.steps": WARM_UP_STEPS + steps}, processes)
        return Measurement(statistics.median(self.metric("tokens_per_s")[WARM_UP_STEPS:]), peak_mib)


def time_pytorch(shape: str, precision: str, steps: int) -> Measurement:
    words = [sys.executable, str(ROOT / "benchmarks/torch_gpt.py"), f"--shape={shape}"]
    words += [f"--precision={precision}", f"--steps={steps}"]
    environment = os.environ | {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}
    result = json.loads(subprocess.check_output(words, env=environment))
    return Measurement(result["tokens_per_s"], result["peak_rss_mib"])
