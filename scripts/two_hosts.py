#!/usr/bin/env python3
"""Trains across two hosts, with MPI over TCP, and measures what overlap gains on a slow link.

The hosts are network namespaces joined by a veth pair. They have no names in the file system and
live in a process namespace of the script's own, so the kernel removes them however it ends.
"""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ADDRESSES = {"host-a": "10.0.0.1", "host-b": "10.0.0.2"}
TEXT = "/usr/share/games/fortunes/science"
WARM_UP_STEPS = 2

RUN_FILE = """
output = "run"
precision = "fp32"
model = { layers = 2, hidden = 48, heads = 4, dropout = 0.1 }
data = { tokenizer = "tokenizer", sources = [{ name = "text", paths = ["tokens"] }] }
validation = { fraction = 0 }
train = { steps = 8, sequence_length = 32, global_batch = 8, micro_batch = 2 }
optimizer = { lr = 1e-3 }
parallel = { threads = 1, timeout = 60 }
"""
# One micro-batch a rank: gradients travel during the backward pass of the last.
TIMED = ["model.layers=8", "model.hidden=128", "model.dropout=0", "train.sequence_length=128"]
TIMED += ["train.global_batch=16", "train.micro_batch=8", "parallel.data=2"]
TIMED += ["train.steps=22"]
TIMED_TOKENS = 16 * 128


@dataclass
class Run:
    losses: list[float]
    tokens_per_s: float
    link_bytes: int
    warned: bool


def call(*words: str) -> str:
    result = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)}\n{result.stdout}")
    return result.stdout


def link_bytes() -> int:
    counters = json.loads(call("ip", "-json", "-stats", "link", "show", "wire"))[0]["stats64"]
    return int(counters["rx"]["bytes"] + counters["tx"]["bytes"])


class Cluster:
    """This process is on host-a. A process that only sleeps holds the namespaces of host-b."""

    def __init__(self, triax: Path) -> None:
        self.triax = str(triax)
        holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", "echo; exec sleep infinity"],
            stdout=subprocess.PIPE,
        )
        assert holder.stdout
        holder.stdout.readline()
        on_b = ["nsenter", f"--target={holder.pid}", "--net", "--uts"]
        self.enter: dict[str, list[str]] = {"host-a": [], "host-b": on_b}
        call(*f"ip link add wire type veth peer name wire netns {holder.pid}".split())
        for host, enter in self.enter.items():
            call(*enter, "hostname", host)
            call(*enter, "ip", "address", "add", f"{ADDRESSES[host]}/24", "dev", "wire")
            for device in ("lo", "wire"):
                call(*enter, "ip", "link", "set", device, "up")
        names = {"localhost": "127.0.0.1"} | ADDRESSES
        Path("hosts").write_text("".join(f"{names[name]} {name}\n" for name in names))
        call("mount", "--bind", "hosts", "/etc/hosts")
        # What mpirun uses in place of ssh.
        Path("agent").write_text(f'#!/bin/sh\nshift\nexec {" ".join(on_b)} sh -c "$*"\n')
        Path("agent").chmod(0o755)
        while "state UP" not in call("ip", "link", "show", "wire"):
            time.sleep(0.05)

    def limit_rate(self, megabits: int) -> None:
        rule = f"tc qdisc replace dev wire root tbf rate {megabits}mbit burst 256kb latency 100ms"
        for enter in self.enter.values():
            call(*enter, *rule.split())

    def train(self, hosts: str, settings: list[str], numbering: str = "slot") -> Run:
        shutil.rmtree("run", ignore_errors=True)
        words = ["mpirun", "--allow-run-as-root", "--host", hosts, "--map-by", numbering]
        words += ["--bind-to", "none", "--mca", "plm_rsh_agent", str(Path("agent").resolve())]
        words += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
        words += ["--mca", "mpi_yield_when_idle", "1", self.triax, "train", "run.toml"]
        before = link_bytes()
        output = call(*words, *(f"--set={setting}" for setting in settings))
        lines = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
        return Run(
            [line["loss"] for line in lines],
            statistics.median(line["tokens_per_s"] for line in lines[WARM_UP_STEPS:]),
            link_bytes() - before,
            "a tensor group spans nodes" in output,
        )


def compare_losses(cluster: Cluster) -> None:
    print(f"{'layout':<21} {'numbered by':<11} {'on the link':>11}  warning  losses")
    for tensor, other in [(2, "data"), (2, "pipeline"), (4, "data")]:
        settings = [f"parallel.tensor={tensor}", f"parallel.{other}={4 // tensor}"]
        layout = f"tensor {tensor} x {other} {4 // tensor}"
        one_host = cluster.train("host-a:4", settings)
        # "slot" fills one host and then the other, and "node" takes turns.
        runs = {by: cluster.train("host-a:2,host-b:2", settings, by) for by in ("slot", "node")}
        for by, run in runs.items():
            if run.losses != one_host.losses:
                sys.exit(f"{layout}: the losses are {run.losses}, not {one_host.losses}")
            if run.warned != (tensor > 2):
                sys.exit(f"{layout}: the warning is {'wrong' if run.warned else 'missing'}")
            traffic, warning = f"{run.link_bytes / 1e6:.2f} MB", "yes" if run.warned else "no"
            print(f"{layout:<21} {by:<11} {traffic:>11}  {warning:<8} as on one host", flush=True)
        # The same groups cross the link under both numberings, so the traffic is the same.
        if abs(runs["node"].link_bytes / runs["slot"].link_bytes - 1) > 0.1:
            sys.exit(f"{layout}: the traffic between hosts depends on the ranks' numbers")


def time_overlap(cluster: Cluster, megabits: int) -> None:
    def measure(link: str) -> None:
        for overlap in ("false", "true"):
            run = cluster.train("host-a:1,host-b:1", [*TIMED, f"parallel.overlap={overlap}"])
            milliseconds = 1000 * TIMED_TOKENS / run.tokens_per_s
            print(f"{link:<13} overlap {overlap:<5} {milliseconds:6.0f} ms a step", flush=True)

    print()
    measure("no limit")
    cluster.limit_rate(megabits)
    measure(f"{megabits} Mbit/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabits", type=int, default=250, help="the slow link's rate, each way")
    parser.add_argument(
        "--triax", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/triax"
    )
    flags = parser.parse_args()
    if os.getpid() != 1 or "TRIAX_TWO_HOSTS" not in os.environ:
        unshare = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        unshare += [] if os.geteuid() == 0 else ["--map-root-user"]
        environment = os.environ | {"TRIAX_TWO_HOSTS": "1"}
        environment["PATH"] += ":/usr/sbin"
        # This process stays outside to remove the folder, and the namespaces die with it.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        with tempfile.TemporaryDirectory(prefix="triax-") as folder:
            words = ["setpriv", "--pdeathsig=KILL", *unshare, sys.executable, *sys.argv]
            sys.exit(subprocess.run(words, env=environment | {"TMPDIR": folder}).returncode)

    triax = flags.triax.resolve()
    os.chdir(os.environ["TMPDIR"])
    call("mount", "-t", "tmpfs", "tmpfs", "/dev/shm")
    Path("run.toml").write_text(RUN_FILE)
    text = [TEXT, "--separator=%"]
    call(str(triax), "tokenizer", "train", *text, "--vocab-size=320", "--output=tokenizer")
    call(str(triax), "tokenize", *text, "--tokenizer=tokenizer", "--output=tokens")
    cluster = Cluster(triax)
    compare_losses(cluster)
    time_overlap(cluster, flags.megabits)


if __name__ == "__main__":
    main()
