"""Run a framework's own test suite, and list what is not right. Exits 1 if a case is wrong or crashed."""

import argparse
import logging
import random
import re
import warnings
from collections import Counter
from importlib import import_module
from pathlib import Path

from tests.suites.verdicts import VERDICTS


def _arguments():
    parser = argparse.ArgumentParser("python -m tests.suites", description=__doc__)
    parser.add_argument("suite", choices=["onnx", "torch", "stablehlo"])
    parser.add_argument("--only", default="", help="a regular expression for the names of cases or torch ops")
    parser.add_argument("--target", default="interp")
    parser.add_argument("--folder", type=Path, help="stablehlo/tests/interpret in a checkout of StableHLO")
    parser.add_argument("--dtype", default="float32", help="of torch's samples")
    parser.add_argument("--samples", type=int, default=2, help="for each torch op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--record", type=int, metavar="N", help="write N of the right cases as the sample of CI"
    )
    args = parser.parse_args()
    if args.suite == "stablehlo" and not (args.folder and any(args.folder.glob("*.mlir"))):
        parser.error("--folder must name a folder of .mlir files")
    return args


def _cases(args):
    cases, is_wanted = import_module(f"tests.suites.{args.suite}_cases").cases, re.compile(args.only).search
    if args.suite == "torch":
        return cases(is_wanted, args.dtype, args.seed, args.samples)
    return (case for case in (cases() if args.suite == "onnx" else cases(args.folder)) if is_wanted(case[0]))


def main():
    args, count, right = _arguments(), Counter(), []
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    for name, judge in _cases(args):
        verdict, why = judge(args.target)
        count[verdict] += 1
        if verdict == "right":
            right.append(name)
        elif verdict in VERDICTS:
            print(verdict, name, why[:200], flush=True)
    print(", ".join(f"{count[each]} {each}" for each in VERDICTS), "of", count.total() - count["apart"])
    if args.record:
        sample = sorted(random.Random(args.seed).sample(right, args.record))
        Path(__file__).with_name(f"{args.suite}_sample.txt").write_text(
            "".join(f"{name}\n" for name in sample)
        )
    return int(count["wrong"] + count["crashed"] > 0)


raise SystemExit(main())
