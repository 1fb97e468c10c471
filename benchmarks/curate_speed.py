"""Times `triax curate`: its stages beside peers, and its growth with the input.

triax is timed as a whole process, which reads its input and writes and syncs its output.
"""

import contextlib
import gzip
import importlib
import json
import os
import re
import shutil
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random

import runs
from runs import Workspace

PAGE_COPIES = 5  # triax keeps nothing from page to page; the copies outweigh its start-up
SOURCES = """
output = "corpus"
sources = [{ name = "good", paths = ["good"], separator = "%" }, { name = "web", paths = ["web"] }]
"""
ONE_SOURCE = 'output = "corpus"\nsources = [{ name = "web", paths = ["web"] }]\n'
FINEWEB_STAGES = """
[gopher_repetition]
[gopher_quality]
[c4]
filter_no_terminal_punct = false
[fineweb]
line_punct_thr = 0
[pii]
[dedup]
"""
ALL_STAGES = """
[language]
[quality]
positives = ["good"]
apply_to = ["web"]
alpha = 0.2
examples = 2000
[clean]
[dedup]
[decontaminate]
tasks = [{ task = "perplexity", data = "task.txt" }]
"""


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def median_seconds(programs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in programs}
    for _ in range(rounds):
        for name, program in programs.items():
            start = time.perf_counter()
            program()
            times[name].append(time.perf_counter() - start)
            print(f"  {name}: {times[name][-1]:.2f} s", file=sys.stderr)
    return {name: statistics.median(values) for name, values in times.items()}


def curate(workspace: Workspace, recipe: str) -> float:
    """Gives the peak memory in MiB. GNU time measures it, since a child of ours starts at ours."""
    (workspace.folder / "recipe.toml").write_text(recipe)
    timer = ["/usr/bin/time", "--format=%M", "--output=peak"]
    workspace.call([*timer, runs.TRIAX, "curate", "recipe.toml", "--overwrite"])
    return int((workspace.folder / "peak").read_text()) / 1024


def read_pages(folder: Path) -> list[bytes]:
    files = sorted(folder.glob("*.html*"))
    return [gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files]


def time_extraction(
    workspace: Workspace, folder: Path, rounds: int
) -> tuple[dict[str, float], float]:
    """The peers are timed only on extracting from decoded pages that are already in memory."""
    pages = read_pages(folder) * PAGE_COPIES
    (workspace.folder / "web").mkdir()
    for number, page in enumerate(pages):
        (workspace.folder / f"web/{number}.html").write_bytes(page)
    texts = [page.decode(errors="replace") for page in pages]
    trafilatura = importlib.import_module("trafilatura").extract
    resiliparse = importlib.import_module("resiliparse.extract.html2text").extract_plain_text
    programs: dict[str, Callable[[], object]] = {
        "triax": partial(curate, workspace, ONE_SOURCE),
        "trafilatura": lambda: [trafilatura(text, include_comments=False) for text in texts],
        "trafilatura, fast": lambda: [
            trafilatura(t, include_comments=False, fast=True) for t in texts
        ],
        "resiliparse": lambda: [resiliparse(text, main_content=True) for text in texts],
    }
    with one_core():
        return median_seconds(programs, rounds), sum(map(len, pages)) / 1e6


def generate_corpus(folder: Path, megabytes: int) -> None:
    """Documents of 5 to 60 random lines of a dictionary; 5% are copies, and 10% near copies."""
    lines = [" ".join(line.split()) for line in runs.dictionary_text().splitlines()]
    lines = [line for line in lines if re.fullmatch(r"[A-Za-z ,.;]{40,}", line)]
    random = Random(1)
    recent: deque[str] = deque(maxlen=5000)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for first in range(0, megabytes, 100):
        with (folder / f"{first:05}.jsonl").open("w") as file:
            left = min(100, megabytes - first) * 10**6
            while left > 0:
                draw = random.random() if recent else 1
                if draw < 0.15:
                    text = random.choice(recent) + (" The end." if draw < 0.1 else "")
                else:
                    text = " ".join(random.choices(lines, k=random.randint(5, 60)))
                    recent.append(text)
                left -= file.write(f'{{"text": "{text}"}}\n')


def run_datatrove(folder: Path, source: str = "web") -> None:
    """Its four MinHash stages with their defaults, which are FineWeb's, in this process."""
    minhash = importlib.import_module("datatrove.pipeline.dedup.minhash")
    read = importlib.import_module("datatrove.pipeline.readers").JsonlReader
    write = importlib.import_module("datatrove.pipeline.writers").JsonlWriter
    importlib.import_module("datatrove.utils.logging").logger.remove()
    work = folder / "datatrove"
    shutil.rmtree(work, ignore_errors=True)
    web, signatures, pairs, removed = str(folder / source), *(f"{work}/{n}" for n in "spr")
    minhash.MinhashDedupSignature(signatures).run(read(web).run())
    buckets = minhash.MinhashConfig().num_buckets
    for bucket in range(buckets):
        minhash.MinhashDedupBuckets(signatures, pairs).run(None, bucket, buckets)
    minhash.MinhashDedupCluster(pairs, removed).run()
    kept = minhash.MinhashDedupFilter(removed).run(read(web).run())
    if source != "web":
        kept = importlib.import_module("datatrove.pipeline.formatters").PIIFormatter().run(kept)
    count = sum(1 for _ in write(f"{work}/corpus", compression=None).run(kept))
    print(f"  datatrove keeps {count:,} documents", file=sys.stderr)


def write_warc(pages: list[bytes], path: Path) -> None:
    """As Common Crawl's are, with a gzip member for each record."""
    with path.open("wb") as file:
        for number, page in enumerate(pages):
            block = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + page
            header = (
                f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Record-ID: <urn:page:{number}>\r\n"
                f"WARC-Date: 2026-01-01T00:00:00Z\r\nWARC-Target-URI: https://s{number}.org/\r\n"
                "WARC-Identified-Payload-Type: text/html\r\n"
                "Content-Type: application/http; msgtype=response\r\n"
                f"Content-Length: {len(block)}\r\n\r\n"
            )
            file.write(gzip.compress(header.encode() + block + b"\r\n\r\n", 6))


def run_datatrove_fineweb(folder: Path, blocked: list[str]) -> None:
    pipeline = {
        name: importlib.import_module(f"datatrove.pipeline.{name}")
        for name in ("readers", "extractors", "filters", "writers")
    }
    importlib.import_module("datatrove.utils.logging").logger.remove()
    filters = pipeline["filters"]
    urls = filters.URLFilter(extra_domains=blocked, use_integrated_lists=False)
    urls.tldextractor = type(urls.tldextractor)(suffix_list_urls=())  # so that it downloads nothing
    shutil.rmtree(folder / "filtered", ignore_errors=True)
    documents = pipeline["readers"].WarcReader(str(folder / "crawl")).run()
    for step in (
        urls,
        pipeline["extractors"].Trafilatura(favour_precision=True),
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
        pipeline["writers"].JsonlWriter(str(folder / "filtered"), compression=None),
    ):
        documents = step.run(documents)
    deque(documents, maxlen=0)
    run_datatrove(folder, "filtered")


def time_fineweb(workspace: Workspace, pages: Path, rounds: int) -> tuple[dict[str, float], float]:
    """examples/fineweb.toml without its language stage, for which datatrove downloads a model."""
    folder, markup = workspace.folder, read_pages(pages)
    (folder / "crawl").mkdir()
    write_warc(markup, folder / "crawl/pages.warc.gz")
    blocked = [f"s{number}.org" for number in range(0, len(markup), 100)]
    (folder / "domains.txt").write_text("\n".join(blocked))
    recipe = (runs.ROOT / "examples/fineweb.toml").read_text()
    programs: dict[str, Callable[[], object]] = {
        "triax": partial(curate, workspace, recipe.replace('[language]\nkeep = ["en"]', "")),
        "datatrove": partial(run_datatrove_fineweb, folder, blocked),
    }
    with one_core():
        seconds = median_seconds(programs, rounds)
    count = json.loads((folder / "fineweb/stats.json").read_text())["documents"]
    print(f"  triax keeps {count:,} documents", file=sys.stderr)
    return seconds, sum(map(len, markup)) / 1e6


def time_dedup(
    workspace: Workspace, files: list[Path] | None, rounds: int
) -> tuple[dict[str, float], float]:
    web = workspace.folder / "web"
    generate_corpus(web, 0 if files else 10)
    for number, file in enumerate(files or []):
        shutil.copy(file, web / f"{number:05}.jsonl")
    programs: dict[str, Callable[[], object]] = {
        "triax": partial(curate, workspace, ONE_SOURCE + "[dedup]"),
        "datatrove": partial(run_datatrove, workspace.folder),
    }
    with one_core():
        seconds = median_seconds(programs, rounds)
    count = json.loads((workspace.folder / "corpus/stats.json").read_text())["documents"]
    print(f"  triax keeps {count:,} documents", file=sys.stderr)
    return seconds, sum(file.stat().st_size for file in web.iterdir()) / 1e6


def time_growth(workspace: Workspace, rounds: int) -> Iterator[tuple[object, ...]]:
    """Rows of stages, megabytes, seconds, their growth, peak MiB and the limit, on all cores."""
    folder = workspace.folder
    (folder / "good").mkdir()
    for file in runs.fortune_files():
        shutil.copy(file, folder / "good")
    shutil.copy(runs.FORTUNES / "literature", folder / "task.txt")
    for megabytes in (200, 2000):
        generate_corpus(folder / f"web-{megabytes}", megabytes)
    peaks: dict[str, float] = {}

    def run(size: str, recipe: str) -> None:
        peak = curate(workspace, recipe.replace('paths = ["web"]', f'paths = ["web-{size}"]'))
        peaks[size] = max(peaks.get(size, 0), peak)

    for name, recipe, limit in (
        ("dedup", ONE_SOURCE + "[dedup]", 96),
        ("fineweb", ONE_SOURCE + FINEWEB_STAGES, 96),
        ("all", SOURCES + ALL_STAGES, 288),
    ):
        peaks.clear()
        # Each size has its own output, so that neither pays for deleting the other's.
        programs: dict[str, Callable[[], object]] = {
            size: partial(
                run, size, f'memory = "{limit} MiB"\n' + recipe.replace("corpus", f"corpus-{size}")
            )
            for size in ("200", "2000")
        }
        seconds = median_seconds(programs, rounds)
        for size, value in seconds.items():
            yield (
                name,
                size,
                f"{value:.1f}",
                f"{value / seconds['200']:.1f}",
                round(peaks[size]),
                limit,
            )
