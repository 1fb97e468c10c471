#!/usr/bin/env python3
"""Measure triax beside its peers, and print Markdown tables. Run it on an idle machine.

train      tokens/s and memory beside PyTorch (the default)
scaling    two MPI ranks of one thread beside one rank of two, on gpt2
axes       experts beside a dense model and transformers, and expert 2 and context 2 beside one rank
exact      what train.exact costs on one rank, data 2 and tensor 2
save       the pause that a checkpoint causes, on gpt2
plan       predicted step time and memory beside measured, on one rank and on two
precision  the loss after 300 steps in bf16 and in fp32
int8       the loss and the seconds of 10M tokens in int8 and in bf16, for two families
time-to-loss  the tokens and seconds to one loss with Muon and with AdamW, beside PyTorch
finetune   SmolLM2-135M's tokens/s and memory on conversations, beside transformers with PEFT
serve      the server's tokens/s for one client and for eight
tokenize   MB/s on one core beside tiktoken and gigatoken; needs --gpt2
eval       GPT-2's seconds on a sample of each task, beside lm-evaluation-harness; needs --sets
generate   GPT-2's tokens/s beside transformers
llama.cpp  tokens/s in int8 and bf16 beside llama-bench, which must be on the PATH
extract    MB/s of HTML on one core beside trafilatura and resiliparse; needs --pages
dedup      MB/s of text on one core beside datatrove's MinHash
fineweb    MB/s of HTML on one core for FineWeb's recipe, beside datatrove; needs --pages
growth     a curation's time and memory from 200 MB to 2 GB, which takes 8 GB of disk
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import axes_speed
import curate_speed
import runs
import time_to_loss
from runs import Settings, Workspace
from shapes import SHAPES

# What keeps both programs to an instruction set.
LIMIT_NAMES = (
    "TRIAX_MAX_ISA",
    "ATEN_CPU_CAPABILITY",
    "ONEDNN_MAX_CPU_ISA",
    "MKL_ENABLE_INSTRUCTIONS",
)
LIMITS = {
    "avx2": ("avx2", "avx2", "AVX2", "AVX2"),
    "avx512": ("avx512", "avx512", "AVX512_CORE_VNNI", "AVX512_E1"),
}


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def processor_peak() -> dict[str, float]:
    """GFLOP/s by precision, for those that the processor has instructions for."""
    program = runs.ROOT / "build/bin/processor_peak"
    tries = [json.loads(subprocess.check_output([program])) for _ in range(5)]
    names = [name for name in ("fp32", "bf16") if tries[0][f"{name}_gflops"]]
    return {name: statistics.median(each[f"{name}_gflops"] for each in tries) for name in names}


def bench_train(workspace: Workspace, options: argparse.Namespace) -> None:
    peak = processor_peak()
    # Without instructions for it, PyTorch's bf16 is many times slower than its fp32.
    precision = "bf16" if "bf16" in peak and options.precisions != ["fp32"] else "fp32"
    print(
        f"\nPyTorch in {precision}, on {len(os.sched_getaffinity(0))} cores; "
        f"the peak in {precision} is {peak[precision]:.0f} GFLOP/s"
    )
    print_header(
        *("Shape", "triax in", "triax tokens/s", "PyTorch tokens/s", "Ratio"),
        *("triax of peak", "PyTorch of peak", "triax MiB", "PyTorch MiB", "Memory ratio"),
    )
    for shape in options.shapes:
        settings = runs.shape_settings(shape)
        settings |= {"train.micro_batch": settings["train.global_batch"]}
        timers: dict[str, Callable[[], runs.Measurement]] = {
            own: partial(workspace.time_triax, settings | {"precision": own}, options.steps)
            for own in options.precisions
        }
        timers["PyTorch"] = partial(runs.time_pytorch, shape, precision, options.steps)
        results = runs.alternate(options.rounds, timers)
        theirs = results.pop("PyTorch")
        peak_rate = peak[precision] * 1e9 / runs.flops_per_token(shape)
        for own, ours in results.items():
            both = (ours, theirs)
            print_row(
                *(shape, own),
                *(f"{result.tokens_per_s:,.0f}" for result in both),
                f"{ours.tokens_per_s / theirs.tokens_per_s:.2f}",
                *(f"{result.tokens_per_s / peak_rate:.0%}" for result in both),
                *(f"{result.peak_mib:,.0f}" for result in both),
                f"{ours.peak_mib / theirs.peak_mib:.0%}",
            )


def bench_scaling(workspace: Workspace, options: argparse.Namespace) -> None:
    base = runs.shape_settings("gpt2") | {"precision": options.precisions[0]}
    batch = SHAPES["gpt2"][-1]
    # Each layout's settings, and the share of the time that its bubble leaves for work.
    layouts: dict[str, tuple[Settings, float]] = {
        "data 2": ({"parallel.data": 2}, 1),
        "tensor 2": ({"parallel.tensor": 2}, 1),
        "pipeline 2": ({"parallel.pipeline": 2, "train.micro_batch": 1}, batch / (batch + 1)),
    }
    timers = {
        "one rank": partial(workspace.time_triax, base | {"parallel.threads": 2}, options.steps)
    }
    for name, (layout, _) in layouts.items():
        settings = base | layout | {"parallel.threads": 1}
        timers[name] = partial(workspace.time_triax, settings, options.steps, processes=2)
    results = runs.alternate(options.rounds, dict(timers))
    print_header("Layout", "tokens/s", "Of one rank", "Of what the bubble allows")
    for name, result in results.items():
        share = result.tokens_per_s / results["one rank"].tokens_per_s
        allowed = layouts[name][1] if name in layouts else 1
        print_row(name, f"{result.tokens_per_s:,.0f}", f"{share:.0%}", f"{share / allowed:.0%}")


def bench_axes(workspace: Workspace, options: argparse.Namespace) -> None:
    precision = "bf16" if "bf16" in processor_peak() else "fp32"
    rows = axes_speed.measure(workspace, options.rounds, options.steps, precision)
    print_header("Run", "tokens/s", "MiB", "Beside", "tokens/s", "MiB", "Ratio")
    for name, ours, other, theirs in rows:
        print_row(
            *(name, f"{ours.tokens_per_s:,.0f}", f"{ours.peak_mib:,.0f}"),
            *(other, f"{theirs.tokens_per_s:,.0f}", f"{theirs.peak_mib:,.0f}"),
            f"{ours.tokens_per_s / theirs.tokens_per_s:.2f}",
        )


def bench_exact(workspace: Workspace, options: argparse.Namespace) -> None:
    print_header("Shape", "Layout", "tokens/s", "Exact", "Cost", "MiB", "Exact")
    for shape, axis in product(options.shapes, ("", "data", "tensor")):
        settings = runs.shape_settings(shape) | {"precision": options.precisions[0]}
        settings |= {f"parallel.{axis}": 2} if axis else {}
        timers = {
            exact: partial(workspace.time_triax, settings | {"train.exact": exact}, options.steps)
            for exact in ("false", "true")
        }
        both = runs.alternate(options.rounds, dict(timers)).values()
        ordinary, exact = both
        print_row(
            *(shape, f"{axis} 2" if axis else "one rank"),
            *(f"{result.tokens_per_s:,.0f}" for result in both),
            f"{1 - exact.tokens_per_s / ordinary.tokens_per_s:.1%}",
            *(f"{result.peak_mib:,.0f}" for result in both),
        )


def bench_save(workspace: Workspace, options: argparse.Namespace) -> None:
    settings = runs.shape_settings("gpt2") | {"precision": options.precisions[0]}
    workspace.train(settings | {"train.steps": 12, "checkpoint.every": 5, "checkpoint.keep": 1})
    seconds = [workspace.metric("tokens")[0] / rate for rate in workspace.metric("tokens_per_s")]
    quiet = statistics.median(seconds[step - 1] for step in (2, 3, 4, 9))
    print_header("Save after step", "Pause", "Of a step", "That step is longer by", "The next")
    for save in workspace.events("save")[:-1]:
        step, pause = save["step"], save["pause_seconds"]
        slowdowns = (f"{taken / quiet - 1:.0%}" for taken in seconds[step - 1 : step + 1])
        print_row(step, f"{pause:.2f} s", f"{pause / quiet:.1%}", *slowdowns)


def bench_plan(workspace: Workspace, options: argparse.Namespace) -> None:
    print_header(
        *("Shape", "Layout", "Predicted tokens/s", "Measured", "Step time error"),
        *("Predicted MiB", "Resident MiB"),
    )
    for shape, axis in product(options.shapes, ("", "data", "tensor", "pipeline")):
        settings = runs.shape_settings(shape) | {"precision": options.precisions[0]}
        settings |= {"train.steps": 9} | ({f"parallel.{axis}": 2} if axis else {})

        def predict(settings: Settings = settings) -> runs.Measurement:
            plan = workspace.plan(settings)
            stages = [stage["total"] for stage in plan["memory"]]
            total = statistics.mean(stages) * plan["devices"]
            return runs.Measurement(plan["tokens_per_s"], total / 2**20)

        measure = partial(workspace.time_triax, settings, options.steps)
        both = runs.alternate(options.rounds, {"plan": predict, "run": measure}).values()
        predicted, measured = both
        print_row(
            *(shape, f"{axis} 2" if axis else "one rank"),
            *(f"{result.tokens_per_s:,.0f}" for result in both),
            f"{measured.tokens_per_s / predicted.tokens_per_s - 1:+.0%}",
            *(f"{result.peak_mib:,.0f}" for result in both),
        )


def bench_precision(workspace: Workspace, _: argparse.Namespace) -> None:
    settings: Settings = {"model.layers": 4, "model.hidden": 128, "model.heads": 4}
    settings |= {"train.sequence_length": 128, "train.global_batch": 8, "train.steps": 300}
    settings |= {"optimizer.lr": 2e-3, "lr_schedule.warmup_steps": 30, "validation.fraction": 0.02}
    print_header("Precision", "Mean loss of the last 20 steps", "Validation loss")
    for precision in ("fp32", "bf16"):
        workspace.train(settings | {"precision": precision})
        loss = statistics.mean(workspace.metric("loss")[-20:])
        print_row(precision, f"{loss:.4f}", f"{workspace.events('validation')[-1]['loss']:.4f}")


def bench_int8(workspace: Workspace, options: argparse.Namespace) -> None:
    rows = list(time_to_loss.compare_int8(workspace.folder / "dictionary", options.tokens or 10**7))
    print_header("Family", "Tokens", "bf16 loss", "int8 loss", "bf16 s", "int8 s", "Ratio")
    for family, *both in rows:
        print_row(
            *(family, f"{both[0].tokens:,}"),
            *(f"{run.loss:.4f}" for run in both),
            *(f"{run.seconds:.0f}" for run in both),
            f"{both[0].seconds / both[1].seconds:.2f}",
        )


def bench_time_to_loss(workspace: Workspace, options: argparse.Namespace) -> None:
    precision = "bf16" if "bf16" in processor_peak() else "fp32"
    results = time_to_loss.measure(
        workspace.folder / "dictionary", options.tokens or 10**6, precision
    )
    print_header("Run", "Batch", "Rate", "Tokens", "Loss", "Seconds", "Fewer tokens", "Sooner")
    for run in results:
        print_row(
            *(run.name, run.batch * time_to_loss.LENGTH, run.lr, f"{run.tokens:,}"),
            *(f"{run.loss:.3f}", f"{run.seconds:.0f}", f"{results[0].tokens / run.tokens:.2f}"),
            f"{results[0].seconds / run.seconds:.2f}",
        )


def bench_finetune(workspace: Workspace, options: argparse.Namespace) -> None:
    import chat_speed

    precision = "bf16" if "bf16" in processor_peak() else "fp32"
    rows = list(chat_speed.time_finetuning(workspace, options.rounds, options.steps, precision))
    print_header("Training", "triax tokens/s", "Peer", "Ratio", "triax MiB", "Peer", "Ratio")
    for name, ours, theirs in rows:
        print_row(
            *(name, f"{ours.tokens_per_s:.0f}", f"{theirs.tokens_per_s:.0f}"),
            f"{ours.tokens_per_s / theirs.tokens_per_s:.2f}",
            *(f"{ours.peak_mib:,.0f}", f"{theirs.peak_mib:,.0f}"),
            f"{ours.peak_mib / theirs.peak_mib:.0%}",
        )


def bench_serve(_: Workspace, options: argparse.Namespace) -> None:
    import chat_speed

    rows = list(chat_speed.time_serving(options.rounds))
    print_header("Precision", "One client's tokens/s", "Eight clients'", "Ratio")
    for precision, one, many in rows:
        print_row(precision, f"{one:.0f}", f"{many:.0f}", f"{many / one:.2f}")


def bench_tokenize(workspace: Workspace, options: argparse.Namespace) -> None:
    if options.gpt2 is None:
        sys.exit("tokenize needs --gpt2 FOLDER, with GPT-2's vocabulary and merges")
    text = options.text or [workspace.folder / "dictionary.txt"]
    if not options.text:
        text[0].write_text(runs.dictionary_text())
    script = runs.ROOT / "benchmarks/tokenize_speed.py"
    subprocess.run([sys.executable, script, *text, "--gpt2", options.gpt2], check=True)


def bench_eval(workspace: Workspace, options: argparse.Namespace) -> None:
    if options.sets is None:
        sys.exit("eval needs --sets FOLDER, laid out as benchmarks/eval_speed.py lists")
    import eval_speed  # the harness takes seconds to import

    rows = list(eval_speed.measure(options.sets, workspace.folder, options.rounds))
    print_header("Task", "Examples", "triax s", "lm-eval s", "Ratio", "Its batch", "Difference")
    for row in rows:
        print_row(
            *(row.task, row.examples, f"{row.triax_seconds:.1f}", f"{row.harness_seconds:.1f}"),
            f"{row.harness_seconds / row.triax_seconds:.2f}",
            *(row.batch_size, f"{row.largest_difference:.1e}"),
        )


def bench_generate(workspace: Workspace, options: argparse.Namespace) -> None:
    import generate_speed  # transformers takes seconds to import

    results = generate_speed.measure(options.rounds)
    print_header("Samples at once", "triax tokens/s", "transformers", "Ratio")
    for samples, rates in results.items():
        print_row(
            samples,
            *(f"{rates[name]:.1f}" for name in ("triax", "transformers")),
            f"{rates['triax'] / rates['transformers']:.2f}",
        )


def bench_llama_cpp(workspace: Workspace, options: argparse.Namespace) -> None:
    import llama_cpp_speed

    if not shutil.which("llama-bench"):
        sys.exit("llama.cpp needs llama-bench on the PATH; conda-forge's llama.cpp has it")
    rows = list(llama_cpp_speed.measure(workspace.folder, options.rounds))
    print_header("Model", "Weights", "Work", "triax tokens/s", "llama.cpp tokens/s", "Ratio")
    for *names, ours, theirs in rows:
        print_row(*names, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}")


def print_speeds(seconds: dict[str, float], megabytes: float) -> None:
    print_header("Program", "Seconds", "MB/s", "triax is faster by")
    for name, value in seconds.items():
        print_row(
            name, f"{value:.2f}", f"{megabytes / value:.1f}", f"{value / seconds['triax']:.1f}"
        )


def bench_extract(workspace: Workspace, options: argparse.Namespace) -> None:
    if options.pages is None:
        sys.exit("extract needs --pages FOLDER, with .html or .html.gz files")
    print_speeds(*curate_speed.time_extraction(workspace, options.pages, options.rounds))


def bench_fineweb(workspace: Workspace, options: argparse.Namespace) -> None:
    if options.pages is None:
        sys.exit("fineweb needs --pages FOLDER, with .html or .html.gz files")
    print_speeds(*curate_speed.time_fineweb(workspace, options.pages, options.rounds))


def bench_dedup(workspace: Workspace, options: argparse.Namespace) -> None:
    print_speeds(*curate_speed.time_dedup(workspace, options.text, options.rounds))


def bench_growth(workspace: Workspace, options: argparse.Namespace) -> None:
    rows = list(curate_speed.time_growth(workspace, options.rounds))
    print_header("Stages", "Input MB", "Seconds", "Growth", "Peak MiB", "Limit MiB")
    for row in rows:
        print_row(*row)


BENCHMARKS = {
    "train": bench_train,
    "scaling": bench_scaling,
    "axes": bench_axes,
    "exact": bench_exact,
    "save": bench_save,
    "plan": bench_plan,
    "precision": bench_precision,
    "int8": bench_int8,
    "time-to-loss": bench_time_to_loss,
    "finetune": bench_finetune,
    "serve": bench_serve,
    "tokenize": bench_tokenize,
    "eval": bench_eval,
    "generate": bench_generate,
    "llama.cpp": bench_llama_cpp,
    "extract": bench_extract,
    "dedup": bench_dedup,
    "fineweb": bench_fineweb,
    "growth": bench_growth,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "./run bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", nargs="?", choices=BENCHMARKS, default="train")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["small", "long", "gpt2"])
    parser.add_argument(
        "--precision",
        dest="precisions",
        nargs="+",
        choices=["auto", "fp32", "bf16", "int8"],
        default=["auto"],
        help="triax's; only train takes several",
    )
    for name in LIMITS:
        parser.add_argument(
            f"--{name}",
            dest="max_isa",
            action="store_const",
            const=name,
            help="keep both programs to these instructions, without bf16's",
        )
    parser.add_argument("--rounds", type=int, default=3, help="turns that each program takes")
    parser.add_argument("--steps", type=int, default=3, help="timed steps in a turn")
    parser.add_argument("--tokens", type=int, help="for int8, and AdamW in time-to-loss")
    parser.add_argument("--gpt2", type=Path, help="a folder with GPT-2's vocabulary and merges")
    parser.add_argument(
        "--text",
        type=Path,
        nargs="+",
        help="files to tokenize or de-duplicate; default: made from a dictionary",
    )
    parser.add_argument("--sets", type=Path, help="a folder with the evaluation sets")
    parser.add_argument("--pages", type=Path, help="a folder of web pages")
    options = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # gpu_speed.py is for GPUs
    if options.max_isa:
        os.environ.update(zip(LIMIT_NAMES, LIMITS[options.max_isa], strict=True))
    with tempfile.TemporaryDirectory() as folder:
        BENCHMARKS[options.benchmark](Workspace(Path(folder)), options)


if __name__ == "__main__":
    main()
