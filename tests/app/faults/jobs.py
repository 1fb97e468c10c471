"""A tiny run on real text, and the mpirun jobs that train it."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path

RANKS = 4
STEPS = 24
SAVE_EVERY = 3
KEEP = 2
DEADLINE_SECONDS = 120
# How long mpirun may outlive its last rank. tests/support/stuck_mpirun.cpp has the same rule.
STUCK_SECONDS = 10
TEXT = "/usr/share/games/fortunes/science"

RUN_FILE = f"""
output = "run"
[model]
layers = 2
hidden = 32
heads = 4
dropout = 0.1
[data]
tokenizer = "tokenizer"
sources = [{{ name = "text", paths = ["tokens"] }}]
[train]
steps = {STEPS}
sequence_length = 16
global_batch = 4
micro_batch = 1
[optimizer]
lr = 1e-3
[parallel]
tensor = 2
data = 2
zero = 1
threads = 1
[checkpoint]
every = {SAVE_EVERY}
keep = {KEEP}
"""


class Failure(Exception):
    """triax broke a promise."""


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        expect(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(0.001)


def kill(processes: Iterable[int]) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


def stat_fields(process: int) -> list[bytes]:
    """Those after the name, so the state comes first."""
    return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()


def logged_steps(run: Path) -> int:
    try:
        return (run / "metrics.jsonl").read_bytes().count(b"\n")
    except FileNotFoundError:
        return 0


def saved_steps(run: Path) -> list[int]:
    names = [path.name.removeprefix("step-") for path in run.glob("checkpoints/step-*")]
    return sorted(int(name) for name in names if name.isdigit())


def unfinished_saves(run: Path) -> set[Path]:
    """Folders that are being written or deleted."""
    return {*run.glob("checkpoints/*.partial"), *run.glob("checkpoints/*.deleting")}


def final_state(run: Path) -> dict[str, bytes]:
    """The weights and moments of each rank."""
    files = run.glob(f"checkpoints/step-{STEPS}/*.safetensors")
    return {path.name: path.read_bytes() for path in files}


def metrics(run: Path) -> list[dict[str, float]]:
    lines = (run / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) | {"tokens_per_s": 0} for line in lines]


class Job:
    """One mpirun, in a session of its own by which its ranks are found."""

    def __init__(self, words: list[str], log: Path, environment: dict[str, str]) -> None:
        self.log = log
        self.was_stuck = False
        with log.open("w") as file:
            self.launcher = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=environment,
                start_new_session=True,
            )

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        kill(self.processes())
        self.launcher.wait()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def errors(self) -> list[str]:
        return [line for line in self.output().splitlines() if line.startswith("triax: ")]

    def ended(self) -> bool:
        return self.launcher.poll() is not None

    def processes(self, zombies: bool = False) -> list[int]:
        found = []
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                fields = stat_fields(int(name))
                state, session, threads = fields[0], int(fields[3]), int(fields[17])
                # A zombie keeps its files and locks until its last thread is gone.
                if session == self.launcher.pid and (zombies or state != b"Z" or threads > 1):
                    found.append(int(name))
        return found

    def ranks(self) -> list[int]:
        return [process for process in self.processes() if process != self.launcher.pid]

    def outlives_ranks(self) -> bool:
        """Whether mpirun, which must not have been reaped, started ranks and all have ended."""
        page_faults_of_reaped_children = int(stat_fields(self.launcher.pid)[8])
        started = page_faults_of_reaped_children > 0 or len(self.processes(zombies=True)) > 1
        return started and not self.ranks()

    def wait(self) -> int:
        """Gives mpirun's status, once every rank has ended without help.

        Open MPI 4.1's mpirun can deadlock after that (docs/clusters.md). Only then is it killed.
        """
        seconds_alone = 0

        def is_over() -> bool:
            nonlocal seconds_alone
            try:
                self.launcher.wait(timeout=1)
            except subprocess.TimeoutExpired:
                seconds_alone = seconds_alone + 1 if self.outlives_ranks() else 0
                return seconds_alone > STUCK_SECONDS
            return True

        wait_until(is_over, "the ranks and mpirun to end")
        if not self.ended():
            self.was_stuck = True
            self.launcher.kill()
            self.launcher.wait()
        wait_until(lambda: not self.processes(), "the ranks to end")
        return self.launcher.returncode


class Project:
    """A folder with tokens, a run file and the unbroken run that others must equal."""

    def __init__(self, triax: Path, folder: Path, shared_memory: Path, settings: list[str]) -> None:
        self.triax, self.folder, self.shared_memory = triax, folder, shared_memory
        self.settings = settings
        (folder / "run.toml").write_text(RUN_FILE)
        for words in (
            ["tokenizer", "train", "--vocab-size=320", "--output=tokenizer"],
            ["tokenize", "--tokenizer=tokenizer", "--output=tokens"],
        ):
            command = [str(triax), *words, TEXT, "--separator=%"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        self.unbroken = folder / "unbroken"
        self.train(self.unbroken)
        expect(len(final_state(self.unbroken)) == RANKS, "not every rank saved a file")

    def start(self, run: Path, *settings: str, ranks: int = RANKS) -> Job:
        words = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--quiet"]
        words += ["-n", str(ranks), str(self.triax), "train", str(self.folder / "run.toml")]
        words += [f"--set={setting}" for setting in [f"output={run}", *self.settings, *settings]]
        environment = os.environ | {
            "TMPDIR": str(self.folder),
            # Apart from other jobs' files, so that what is left can be told.
            "OMPI_MCA_btl_vader_backing_directory": str(self.shared_memory),
            "OMPI_MCA_btl_sm_backing_directory": str(self.shared_memory),
            "OMPI_MCA_osc_sm_backing_directory": str(self.shared_memory),
            # These spare a search for network cards at the start, and a pause after a failure.
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_odls_base_sigkill_timeout": "0",
        }
        return Job(words, self.folder / "log", environment)

    def train(self, run: Path, *settings: str) -> str:
        with self.start(run, *settings) as job:
            status = job.wait()
        expect(not job.was_stuck, "mpirun got stuck in a job that nothing disturbed")
        expect(status == 0, "a job failed that nothing disturbed")
        self.expect_no_shared_memory()
        return job.output()

    def expect_no_shared_memory(self) -> None:
        left = os.listdir(self.shared_memory)
        expect(not left, f"shared memory was left behind: {left}")

    def expect_unbroken(self, run: Path) -> None:
        logged = metrics(run)
        steps = [line["step"] for line in logged]
        expect(steps == list(range(1, STEPS + 1)), f"not one line for each step: {steps}")
        expect(logged == metrics(self.unbroken), "the metrics differ from the unbroken run's")
        expect(final_state(run) == final_state(self.unbroken), "the weights or moments differ")
        for log in ("events.jsonl", "history.jsonl"):
            for line in (run / log).read_text().splitlines():
                json.loads(line)
