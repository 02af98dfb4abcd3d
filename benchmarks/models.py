#!/usr/bin/env python3
"""Race opc against onnxruntime and OpenVINO on whole ONNX models, side by side in one run.

    python models.py [--zoo FILE] [--only NAME,...] [--peers NAME,...] [--rounds N] [--json OUT]

All contenders read the same file, each in a process of its own. A result must be near onnxruntime's, by
the relative error of the whole tensor. `load` is the time from the file to the first result: cold in the
first round, and with a warm disk cache in later ones. Exported files are kept in ~/.cache/opc-zoo.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from race import as_tuple, median_seconds

PEERS = ("onnxruntime", "openvino", "opc")


def onnxruntime_call(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    return lambda feeds: session.run(None, feeds)


def openvino_call(path):
    # Install openvino with --no-deps: its one other dependency sends usage data.
    import openvino

    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()


def opc_call(path):
    import opc

    run = opc.compile(path)
    return lambda feeds: run(**feeds)


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(entry, peer, folder):
    path, cases, tolerance = entry()
    __import__(peer)
    start, load, rows = time.perf_counter(), None, {}
    call = globals()[f"{peer}_call"](str(path))
    for case, feeds in cases.items():
        got = np.asarray(as_tuple(call(feeds))[0], np.float64)
        load = load or time.perf_counter() - start
        first = Path(folder, f"{entry.__name__}-{case}.npy")
        if not first.exists():
            np.save(first, got)
        want = np.load(first)
        error = np.linalg.norm(got - want) / np.linalg.norm(want)
        assert got.shape == want.shape and error <= tolerance, f"{case}: relative error {error:.2g}"
        seconds = median_seconds(lambda feeds=feeds: call(feeds), budget=1.0)
        rows[f"{entry.__name__} {case}"] = {"seconds": seconds, "load": load, "megabytes": peak_megabytes()}
    return rows


def ratios(results):
    """For each case that opc and a peer both ran, the best peer's time over opc's."""
    return {
        title: min(r["seconds"] for peer, r in row.items() if peer != "opc") / row["opc"]["seconds"]
        for title, row in results.items()
        if "opc" in row and len(row) > 1
    }


def report(results, peers):
    def cell(r):
        return (
            f"{r['seconds'] * 1e3:10.2f} ({r['load']:5.1f} s,{r['megabytes']:5.0f} MB)" if r else f"{'-':>29}"
        )

    scores = ratios(results)
    print(f"{'median ms (load, peak)':28}" + "".join(f"{p:>29}" for p in peers) + "  best peer/opc")
    for title, row in results.items():
        score = f"{scores[title]:15.2f}" if title in scores else ""
        print(f"{title:28}" + "".join(cell(row.get(p)) for p in peers) + score)
    if scores:
        worst, mean = min(scores, key=scores.get), statistics.geometric_mean(scores.values())
        print(
            f"opc ran {len(scores)}/{len(results)}; geomean {mean:.2f}, worst {scores[worst]:.2f} ({worst})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--zoo", default=Path(__file__).with_name("zoo.py"))
    parser.add_argument("--only", default="")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--rounds", type=int, default=1, help="keep each contender's best round")
    parser.add_argument("--json")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    zoo, peers = runpy.run_path(str(args.zoo))["MODELS"], args.peers.split(",")
    if args.child:
        name, peer, folder = args.child
        return print(json.dumps(measure(zoo[name], peer, folder)))
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("OPC_CACHE_DIR", f"{folder}/cache")
        for name in args.only.split(",") if args.only else zoo:
            zoo[name]()  # exports the file, so that no contender's process pays for it
            for peer in peers * args.rounds:
                command = [sys.executable, "-W", "ignore", __file__, "--zoo", args.zoo, "--child"]
                child = subprocess.run([*command, name, peer, folder], capture_output=True, text=True)
                if child.returncode:
                    print(f"{peer}/{name} failed: {child.stderr.strip()[-300:]}", file=sys.stderr)
                    continue
                for title, row in json.loads(child.stdout.splitlines()[-1]).items():
                    kept = results.setdefault(title, {}).setdefault(peer, row)
                    if kept is not row:
                        kept.update(seconds=min(kept["seconds"], row["seconds"]), warm_load=row["load"])
    report(results, peers)
    if args.json:
        Path(args.json).write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
