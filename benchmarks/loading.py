#!/usr/bin/env python3
"""The time from a model's file to its first result, in a fresh process, beside onnxruntime's.

opc's time includes importing all of it that `import opc` leaves for later. Each time is the best of 3.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from zoo import minilm_path


def load(peer, path):
    feeds = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), np.ones((1, 16), np.int64))
    package, start = __import__(peer), time.perf_counter()
    if peer == "opc":
        package.compile(path)(**feeds)
    else:
        package.InferenceSession(path).run(None, feeds)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return time.perf_counter() - start, peak


def main():
    cases, path = {"opc, empty cache": [], "opc, warm cache": [], "onnxruntime": []}, minilm_path()
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            for title, rounds in cases.items():
                command = [sys.executable, __file__, title.split(",")[0], path]
                rounds.append(
                    json.loads(subprocess.check_output(command, env=os.environ | {"OPC_CACHE_DIR": cache}))
                )
    for title, rounds in cases.items():
        print("MiniLM, {}: {:.2f} s, peak {:.0f} MB".format(title, *min(rounds)))


if __name__ == "__main__":
    print(json.dumps(load(*sys.argv[1:]))) if sys.argv[1:] else main()
