"""The long run: `python -m tests.fuzz`."""

import contextlib
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

from opc.runtime.toolchain import find_compiler
from tests.fuzz import control, cube, layers, products
from tests.fuzz.checks import find_iree_opt, problems
from tests.fuzz.graphs import generate
from tests.fuzz.shrink import shrink

SECONDS_FOR_A_BATCH = 1800
SANITIZERS = "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all"


class Plan(NamedTuple):
    graphs: int
    batch: int = 1
    """How many graphs share a module."""
    steps: int = 8
    slack: int = 1
    usual: int = 1
    is_native: bool = False
    is_large: bool = False


# The AI Core's elementary functions have wider bounds. Each of its kernels is a build, and one that falls
# back to the AI CPU is three.
PLANS = {
    "interp": Plan(5000),
    "passes": Plan(1000),
    "verified": Plan(300),
    "text": Plan(300),
    "mlir": Plan(300, 10),
    "cpp": Plan(1000, 25, is_native=True),
    "large": Plan(500, 10, steps=6, usual=2, is_native=True, is_large=True),
    "control": Plan(300, 6, is_native=True),
    "layers": Plan(320, 16, is_native=True),
    "products": Plan(500, 10, is_native=True),
    "aicpu": Plan(300, 25, is_native=True),
    "ascend910b": Plan(300, 15, steps=2, slack=32, usual=6, is_native=True),
    "cube": Plan(90, 3, is_native=True),
    "ascend310p": Plan(300, 15, steps=2, slack=32, usual=6, is_native=True),
}


def isolated(check, cases):
    """`problems` in a process of its own, which a sanitizer or a crash may end."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryFile() as log:

        def work():
            os.dup2(log.fileno(), sys.stderr.fileno())
            sender.send(problems(check, cases))

        (child := context.Process(target=work)).start()
        sender.close()
        try:
            if not receiver.poll(SECONDS_FOR_A_BATCH):
                return dict.fromkeys(range(len(cases)), "it did not end")
            return receiver.recv()
        except EOFError:
            log.seek(0)
            return dict.fromkeys(range(len(cases)), f"it crashed\n{log.read(2000).decode(errors='replace')}")
        finally:
            child.kill()
            child.join()


def failures(check, cases, attempts):
    """A report for each case that fails. Where all of a batch do, its halves tell which are to blame."""
    run = isolated if PLANS[check].is_native else problems
    found = run(check, cases)
    if len(found) == len(cases) > 1:
        half = len(cases) // 2
        reports = failures(check, cases[:half], attempts) + failures(check, cases[half:], attempts)
        return reports or [f"{check}, seeds {cases[0].seed} to {cases[-1].seed} as one module: {found[0]}"]
    shrunk = (shrink(cases[k], p, lambda c: run(check, [c]).get(0), attempts) for k, p in found.items())
    return [f"{check}: {problem}\n{case}\n" for case, problem in shrunk]


def run_seeds(check, seeds, attempts, steps=None):
    if check == "layers":
        return [*layers.failures(seeds, "interp"), *layers.failures(seeds, "cpp")]
    if own := {"control": control, "products": products, "cube": cube}.get(check):
        return own.run_seeds(seeds)
    plan = PLANS[check]
    cases = [generate(seed, steps or plan.steps, plan.slack, plan.usual, plan.is_large) for seed in seeds]
    batches = (cases[k : k + plan.batch] for k in range(0, len(cases), plan.batch))
    return [report for batch in batches for report in failures(check, batch, attempts)]


def run_with_sanitizers(arguments):
    """ASan must be loaded before Python, which calls the libraries of `cpp` in its own process."""
    compiler = find_compiler() or sys.exit("the sanitizers need a C++ compiler")
    asked = subprocess.run([*compiler, "-print-file-name=libasan.so"], capture_output=True, text=True)
    if not os.path.isabs(runtime := asked.stdout.strip()):
        sys.exit("there is no libasan.so: set CXX to g++, or pass --no-sanitize")
    with tempfile.TemporaryDirectory() as folder:
        wrapper, command = Path(folder, "c++"), shlex.join(compiler)
        # The Ascend C checker watches each access itself, through hooks that exclude ASan.
        wrapper.write_text(
            f'#!/bin/sh\ncase "$*" in\n'
            f'*kernel-address*) exec {command} "$@" -fsanitize=undefined -fno-sanitize-recover=undefined;;\n'
            f'*checker/include*) exec {command} "$@";;\n'
            f'esac\nexec {command} "$@" {SANITIZERS}\n'
        )
        wrapper.chmod(0o700)
        # SciPy throws C++ exceptions, and ASan looks for their runtime when it starts.
        preloaded = f"{runtime} libstdc++.so.6"
        settings = {
            "LD_PRELOAD": preloaded,
            "ASAN_OPTIONS": "detect_leaks=0",
            "CXX": shlex.quote(str(wrapper)),
        }
        again = [sys.executable, "-m", "tests.fuzz", *sys.argv[1:], *arguments, "--no-sanitize"]
        return subprocess.run(again, env=os.environ | settings).returncode


def count_options(command):
    for check, plan in reversed(PLANS.items()):
        command = click.option(f"--{check}", type=click.IntRange(0), help=f"[default: {plan.graphs}]")(
            command
        )
    return command


@click.command()
@count_options
@click.option("--seed", default=0, help="The first seed.")
@click.option("--steps", type=click.IntRange(1), help="The most steps in a graph; fewer run sooner.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="How many processes.")
@click.option("--shrink", "attempts", default=30, help="The attempts to make each failure smaller.")
@click.option("--sanitize/--no-sanitize", default=True, help="Build the C++ under ASan and UBSan.")
def main(seed, steps, jobs, attempts, sanitize, **counts):
    """Compare random graphs with NumPy. If the count of any check is given, only those checks run."""
    counts = {check: counts[check] for check in PLANS if counts[check] is not None}
    counts = counts or {check: plan.graphs for check, plan in PLANS.items()}
    if counts.get("mlir") and not find_iree_opt():
        sys.exit("the mlir check needs iree-opt: pip install iree-base-compiler, or name the checks to run")
    status = 0
    if sanitize and any(PLANS[check].is_native for check in counts):
        # ASan slows Python down, so the checks that build nothing stay in this process.
        status = run_with_sanitizers(f"--{c}={n * PLANS[c].is_native}" for c, n in counts.items())
        counts = {check: count for check, count in counts.items() if not PLANS[check].is_native}
    warnings.filterwarnings("ignore", "(?s).*pinned-dim")  # Random graphs often fix their own dims.
    os.environ.pop("LD_PRELOAD", None)  # It would slow the compilers down.
    failed, left = Counter(), Counter(counts)
    with contextlib.ExitStack() as stack:
        os.environ["OPC_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        pool = stack.enter_context(ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")))
        tasks = []
        for check, count in counts.items():
            seeds, size = range(seed, seed + count), PLANS[check].batch if PLANS[check].is_native else 50
            parts = (seeds[k : k + size] for k in range(0, count, size))
            tasks += [
                (check, len(part), pool.submit(run_seeds, check, part, attempts, steps)) for part in parts
            ]
        for check, count, task in tasks:
            for report in task.result():
                click.echo(report)
                failed[check] += 1
            left[check] -= count
            if not left[check]:
                click.echo(f"{check}: {counts[check]} graphs, {failed[check]} failed")
    sys.exit(bool(failed or status))


if __name__ == "__main__":
    main()
