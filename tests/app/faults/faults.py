#!/usr/bin/env python3
"""Breaks a four-process training job at random, and checks that restarting it loses nothing.

The seed fixes the faults that are drawn; where a kill lands also depends on the machine's timing.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from jobs import (
    KEEP,
    SAVE_EVERY,
    STEPS,
    Failure,
    Job,
    Project,
    expect,
    kill,
    logged_steps,
    metrics,
    saved_steps,
    unfinished_saves,
    wait_until,
)

SKIPPED = 77
IN_NAMESPACE = "TRIAX_FAULTS_IN_NAMESPACE"
DISK_BYTES = 16 << 20
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Where the other faults begin: with KEEP checkpoints, and steps still to take.
MIDWAY = STEPS - 2 * SAVE_EVERY
AIMS = ["start-up", "step", "step", "save"]
STUCK = "times that mpirun got stuck after its last rank, and was killed"


def is_training(job: Job) -> bool:
    return "layout:" in job.output()


def wait_for_moment(job: Job, run: Path, aim: str, random: Random, start_up: float) -> None:
    step = max(saved_steps(run), default=0) + random.randint(1, 3 * SAVE_EVERY)
    fraction = random.random()
    if aim == "start-up":
        wait_until(lambda: job.ended() or job.ranks(), "a rank")
        time.sleep(fraction * start_up)
        return
    wait_until(lambda: job.ended() or is_training(job), "training to begin")
    wait_until(lambda: job.ended() or logged_steps(run) >= min(step, STEPS), f"step {step}")
    if aim == "save":
        wait_until(lambda: job.ended() or unfinished_saves(run), "a save")
    time.sleep(fraction * 0.005)


def time_start_up(project: Project) -> float:
    with project.start(project.folder / "timed") as job:
        wait_until(lambda: job.ended() or job.ranks(), "a rank")
        begin = time.monotonic()
        wait_until(lambda: job.ended() or is_training(job), "training to begin")
        seconds = time.monotonic() - begin
        job.wait()
    return seconds


def kill_once(project: Project, run: Path, aim: str, random: Random, start_up: float) -> list[str]:
    """Starts a job and kills it. Says what was hit, or nothing if the job finished first."""
    everything, victim = random.random() < 0.5, random.random()
    old_saves = unfinished_saves(run)
    with project.start(run) as job:
        wait_for_moment(job, run, aim, random, start_up)
        ranks, training, saves = job.ranks(), is_training(job), unfinished_saves(run) - old_saves
        if ranks:
            kill([job.launcher.pid, *ranks] if everything else [ranks[int(victim * len(ranks))]])
        status = job.wait()
    if status == 0:
        project.expect_no_shared_memory()
        return []
    expect(ranks and not job.errors(), "the job failed by itself")

    hits = ["kills of every process" if everything else "kills of one rank"]
    if saves & unfinished_saves(run):
        hits.append("kills inside a save")
    else:
        hits.append("kills between saves" if training else "kills in start-up")
    if job.was_stuck:
        hits.append(STUCK)
    # A rank that dies while it connects to mpirun can take mpirun with it, by SIGPIPE.
    crashed = status < 0 and not (everything or job.was_stuck or training)
    if crashed:
        hits.append("times that mpirun crashed in start-up")
    # Only mpirun removes the files of Open MPI's own shared memory.
    if (everything or job.was_stuck or crashed) and (left := list(project.shared_memory.iterdir())):
        hits.append("deaths of mpirun that left Open MPI's shared memory")
        for path in left:
            path.unlink()
    if not training:  # the kill may have come while a window's file still had its name
        for path in project.shared_memory.glob("osc_sm.*"):
            path.unlink()
    project.expect_no_shared_memory()
    return hits


def kills(project: Project, random: Random, rounds: int, aims: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    start_up = time_start_up(project)
    run = project.folder / "run"
    while counts["kills"] < rounds:
        while counts["kills"] < rounds and STEPS not in saved_steps(run):
            if hits := kill_once(project, run, random.choice(aims), random, start_up):
                counts.update(["kills", *hits])
        project.train(run)
        project.expect_unbroken(run)
        counts["runs equal to the unbroken one"] += 1
        shutil.rmtree(run)
    return counts


def random_layout(random: Random) -> tuple[int, list[str]]:
    """Gives its ranks and its settings."""
    degrees = [(t, p, d) for t in (1, 2, 4) for p in (1, 2) for d in (1, 2, 3) if t * p * d <= 6]
    tensor, pipeline, data = random.choice(degrees)
    keys = {"tensor": tensor, "pipeline": pipeline, "data": data, "zero": random.randrange(4)}
    settings = [f"parallel.{key}={value}" for key, value in keys.items()]
    settings.append(f"parallel.sequence_parallel={random.choice(['true', 'false'])}")
    settings.append(f"parallel.recompute={random.choice(['none', 'selective', 'full'])}")
    return tensor * pipeline * data, settings


def exported_weights(project: Project, run: Path) -> bytes:
    output = run.with_suffix(".export")
    words = [str(project.triax), "export", str(run), "--dtype=fp32", f"--output={output}"]
    subprocess.run(words, check=True, capture_output=True)
    return (output / "model.safetensors").read_bytes()


def layout_changes(project: Project, random: Random, rounds: int) -> Counter[str]:
    """Kills one exact run `rounds` times, and resumes it on another layout each time."""
    exact = ["train.exact=true", f"train.steps={40 * rounds}"]
    unbroken, run = project.folder / "exact", project.folder / "run"
    project.train(unbroken, *exact)
    layout = random_layout(random)
    for _ in range(rounds):
        before = layout
        while layout == before:
            layout = random_layout(random)
        step = max(saved_steps(run), default=0) + random.randint(2, 4) * SAVE_EVERY
        with project.start(run, *exact, *layout[1], ranks=layout[0]) as job:
            wait_until(partial(has_reached, job, run, step), f"step {step}")
            expect(not job.ended(), "the job ended by itself")
            kill([random.choice(job.ranks())])
            expect(job.wait() != 0, "the job outlived its rank")
    project.train(run, *exact)
    expect(metrics(run) == metrics(unbroken), "the metrics differ from the unbroken run's")
    weights = exported_weights(project, run)
    expect(weights == exported_weights(project, unbroken), "the weights differ")
    return Counter({"kills, each followed by another layout": rounds})


def has_reached(job: Job, run: Path, step: int) -> bool:
    return job.ended() or (is_training(job) and logged_steps(run) >= step)


def train_to_midway(project: Project, run: Path) -> Path:
    """Gives a copy of the run at that point, for each round to start from."""
    project.train(run, f"train.stop_after={MIDWAY}")
    return Path(shutil.move(run, project.folder / "midway"))


def fill(disk: Path, room: int) -> Path:
    filler = disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(disk).free - room))
    return filler


def full_disks(project: Project, random: Random, rounds: int) -> Counter[str]:
    disk = project.folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", disk], check=True)
    try:
        return fill_and_resume(project, random, rounds, disk)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def fill_and_resume(project: Project, random: Random, rounds: int, disk: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    run = disk / "run"
    midway = train_to_midway(project, run)
    checkpoint_bytes = sum(p.stat().st_size for p in midway.glob(f"checkpoints/step-{MIDWAY}/*"))
    for _ in range(rounds):
        # A run needs room for one checkpoint more than it keeps. A few pages catch the logs.
        too_little = (KEEP + 1) * checkpoint_bytes
        if random.random() < 0.5:
            shutil.copytree(midway, run)
            too_little = checkpoint_bytes
        filler = fill(disk, random.randrange(random.choice([6 * PAGE_BYTES, too_little])))
        with project.start(run) as job:
            expect(job.wait() != 0, "the job succeeded on a full disk")
        if job.was_stuck:
            counts[STUCK] += 1
        errors = job.errors()
        expect(len(errors) == 1, "there is not exactly one error message")
        expect(str(run) in errors[0], "the message names no file")
        expect("space" in errors[0] or "full" in errors[0], "the message gives no cause")
        expect(not unfinished_saves(run), "a partial checkpoint still takes up room")
        project.expect_no_shared_memory()
        counts["full in a save" if "checkpoints" in errors[0] else "full in a log or config"] += 1

        filler.unlink()
        project.train(run)
        project.expect_unbroken(run)
        counts["runs equal to the unbroken one"] += 1
        shutil.rmtree(run)
    return counts


def damages(project: Project, random: Random, rounds: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    run = project.folder / "run"
    midway = train_to_midway(project, run)
    newest = run / f"checkpoints/step-{MIDWAY}"
    kinds = ["manifest.json", "rank-*.safetensors", "model.toml", "tokenizer.json"]
    for index in range(rounds):
        shutil.copytree(midway, run)
        kind, cut = kinds[index // 2 % len(kinds)], index % 2
        file = random.choice(sorted(newest.glob(kind)))
        content = bytearray(file.read_bytes())
        # Headers are small, so they get half of the faults.
        place = random.randrange(random.choice([min(128, len(content)), len(content)]))
        if cut:
            del content[place:]
        else:
            content[place] ^= random.randrange(1, 256)
        file.write_bytes(content)

        expect(file.name in project.train(run), f"damage to {file.name} at {place} is not named")
        kept = newest.with_suffix(".damaged") / file.name
        expect(kept.exists() and kept.read_bytes() == content, f"{file.name} is not kept")
        project.expect_unbroken(run)
        counts.update([f"{'cuts' if cut else 'flips'} in {kind}", "runs equal to the unbroken one"])
        shutil.rmtree(run)
    return counts


def enter_mount_namespace() -> None:
    """Starts this script again where its mounts are private and end with it."""
    if IN_NAMESPACE in os.environ:
        return
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "tmpfs", "/dev/shm"]).returncode != 0:
        print("a full disk needs a mount namespace, and none can be made here")
        sys.exit(1 if "TRIAX_NO_SKIPS" in os.environ else SKIPPED)
    os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], os.environ | {IN_NAMESPACE: "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=["kill", "disk", "damage", "layouts"])
    parser.add_argument("--aim", choices=sorted(set(AIMS)), help="where all kills are to land")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--triax", type=Path, default=Path(__file__).resolve().parents[3] / "build/bin/triax"
    )
    flags = parser.parse_args()
    faults: dict[str, Callable[[Project, Random, int], Counter[str]]] = {
        "kill": partial(kills, aims=[flags.aim] if flags.aim else AIMS),
        "disk": full_disks,
        "damage": damages,
        "layouts": layout_changes,
    }
    if flags.fault == "disk":
        enter_mount_namespace()
    with (
        tempfile.TemporaryDirectory(prefix="triax-") as folder,
        tempfile.TemporaryDirectory(prefix="triax-", dir="/dev/shm") as shared_memory,
    ):
        try:
            project = Project(flags.triax.resolve(), Path(folder), Path(shared_memory), flags.set)
            counts = faults[flags.fault](project, Random(flags.seed), flags.rounds)
        except Failure as failure:
            sys.exit(f"{failure}\nThe last job printed:\n{Path(folder, 'log').read_text()}")
    for name, count in sorted(counts.items()):
        print(f"{count:4} {name}")


if __name__ == "__main__":
    main()
