"""Fine-tuning beside transformers with PEFT, and the server with one client and with eight."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy
import runs
import torch
from runs import Measurement, Settings, Workspace

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH, LENGTH = 4, 512
NEW_TOKENS, CLIENTS = 100, 8


def write_conversations(workspace: Workspace) -> None:
    """The user says one fortune, and the assistant answers with the next."""
    fortunes = (runs.FORTUNES / "literature").read_text().split("\n%\n")
    pairs = zip(fortunes[0::2], fortunes[1::2], strict=False)
    lines = [json.dumps({"instruction": one, "output": other}) for one, other in pairs]
    (workspace.folder / "chat.jsonl").write_text("\n".join(lines))
    flags = ["--chat", f"--tokenizer={MODEL}", "--output=chat"]
    workspace.call([runs.TRIAX, "tokenize", "chat.jsonl", *flags])


def write_batches(folder: Path, steps: int) -> None:
    """The same conversations end to end, as [steps, 3, BATCH, LENGTH]: ids, positions, targets."""
    count = json.loads((folder / "chat.json").read_text())["documents"]
    lengths = numpy.fromfile(folder / "chat.idx", numpy.int32, count, offset=34)
    ids = torch.tensor(numpy.fromfile(folder / "chat.bin", numpy.uint16).astype(int))
    learned = torch.tensor(numpy.fromfile(folder / "chat.mask", bool))
    positions = torch.cat([torch.arange(length) for length in lengths])
    table = torch.stack([ids, positions, ids.where(learned, -1).roll(-1)])
    batches = table[:, : steps * BATCH * LENGTH].reshape(3, steps, BATCH, LENGTH)
    torch.save(batches.transpose(0, 1), folder / "batches.pt")


def time_peft(folder: Path, rank: int, compiles: bool, precision: str) -> Measurement:
    words = [sys.executable, runs.ROOT / "benchmarks/torch_finetune.py", MODEL, "batches.pt"]
    environment = os.environ | {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}
    options = [str(rank), str(int(compiles)), precision]
    output = subprocess.check_output([*map(str, words), *options], cwd=folder, env=environment)
    return Measurement(**json.loads(output))


def time_finetuning(
    workspace: Workspace, rounds: int, steps: int, precision: str
) -> Iterator[tuple[str, Measurement, Measurement]]:
    """Gives triax's figures and the peer's, which is compiled if that is faster."""
    write_conversations(workspace)
    write_batches(workspace.folder, runs.WARM_UP_STEPS + steps)
    settings: Settings = {"model.from": MODEL, "data.tokenizer": MODEL}
    settings |= {"data.sources.0.paths": '["chat"]', "train.sequence_length": LENGTH}
    settings |= {"train.global_batch": BATCH, "train.micro_batch": BATCH}
    for rank in (0, 16):
        own = settings | ({"lora.rank": rank} if rank else {})
        peer = partial(time_peft, workspace.folder, rank, precision=precision)
        compiles = peer(True).tokens_per_s > peer(False).tokens_per_s
        timers = {
            "triax": partial(workspace.time_triax, own, steps),
            "peer": partial(peer, compiles),
        }
        ours, theirs = runs.alternate(rounds, dict(timers)).values()
        yield ("LoRA" if rank else "Full") + (", peer compiled" if compiles else ""), ours, theirs


def time_clients(url: str, clients: int) -> Measurement:
    def ask(client: int) -> int:
        prompt = ", ".join(str(client + i) for i in range(5))
        body = {"prompt": prompt, "max_tokens": NEW_TOKENS, "temperature": 0}
        reply = urllib.request.urlopen(f"{url}/completions", json.dumps(body).encode())
        return json.load(reply)["usage"]["completion_tokens"]

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        return Measurement(sum(pool.map(ask, range(clients))) / (time.perf_counter() - start), 0)


def time_serving(rounds: int) -> Iterator[tuple[str, float, float]]:
    """Tokens/s over all clients, from the first request to the last reply."""
    for precision in ("fp32", "bf16", "int8"):
        words = [str(runs.TRIAX), "serve", MODEL, "--port=0", f"--precision={precision}"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                url = server.stdout.readline().split()[-1]
                timers = {str(n): partial(time_clients, url, n) for n in (1, CLIENTS)}
                one, many = runs.alternate(rounds, dict(timers)).values()
            finally:
                server.terminate()
        yield precision, one.tokens_per_s, many.tokens_per_s
