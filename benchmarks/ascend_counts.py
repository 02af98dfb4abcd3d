"""What the workloads move and execute on the Ascend checker. These are counts, not device times.

python benchmarks/ascend_counts.py [SOC] [WORKLOAD...]
"""

import runpy
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import opc
import opc.array_api as xp
from opc.api.module import model_of
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import SOCS, AscendC

WORKLOADS = runpy.run_path(str(Path(__file__).with_name("workloads.py")))["WORKLOADS"]
CORES = {"ascend910b": 48, "ascend310p": 8}
SHARED_BYTES = 256 * 1024
"""An operand of up to this size counts once, if no core reads more than all of it."""


@dataclass
class Counts:
    """`traffic` is over the bytes of the inputs and outputs; `balance` is the busiest core over the mean."""

    operators: int
    traffic: float
    raw_traffic: float
    balance: float
    vector_instructions: int
    scalar_accesses: int


def inputs_of(name):
    rng = np.random.default_rng(0)
    shapes = [opc.TensorType.parse(type).fixed() for type in WORKLOADS[name][1]]
    return [
        rng.random(shape) < 0.8 if dtype == np.bool_ else rng.standard_normal(shape, np.float32).astype(dtype)
        for shape, dtype in shapes
    ]


def measure(module, arrays, soc):
    """The results of a call, and its counts."""
    steps, launches, read_sizes = Steps(AscendC(), model_of(module)), [], []
    launch = ascendc.Launcher(ascendc.core_files(steps, steps.steps, soc), soc, launches)

    def recording(operator, tensors, attributes):
        read_sizes.append({port.name: tensor.nbytes for port, tensor in zip(operator.inputs, tensors)})
        return launch(operator, tensors, attributes)

    results = steps.select(dict(zip(module.inputs, arrays)), recording)(arrays)
    moved, repeated = np.zeros(CORES[soc]), 0
    for done, sizes in zip(launches, read_sizes):
        moved[: len(done.cores)] += [core.bytes_moved for core in done.cores]
        for name, size in sizes.items():
            reads = [core.bytes_read.get(name, 0) for core in done.cores]
            if reads and max(reads) <= size <= SHARED_BYTES:
                repeated += max(sum(reads) - size, 0)
    least = sum(array.nbytes for array in (*arrays, *results))
    cores = [core for done in launches for core in done.cores]
    return results, Counts(
        len(launches),
        (moved.sum() - repeated) / least,
        moved.sum() / least,
        moved.max() / moved.mean(),
        sum(core.vector_instructions for core in cores),
        sum(core.scalar_accesses for core in cores),
    )


def run_workload(name, soc):
    """Checks the results against NumPy's, and gives the counts."""
    (function, types), arrays = WORKLOADS[name], inputs_of(name)
    results, counts = measure(opc.trace(partial(function, xp), *types), arrays, soc)
    expected = function(np, *arrays)
    for result, wanted in zip(results, expected if isinstance(expected, tuple) else [expected], strict=True):
        tolerance = 2e-3 if wanted.dtype == np.float16 else 1e-5
        scale = float(np.median(np.abs(wanted)))
        np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance * scale, strict=True)
    return counts


def main(arguments):
    for soc in [name for name in arguments if name in SOCS] or SOCS:
        print(f"\n{soc}\n")
        print("| Workload | Traffic | All reads counted | Balance | Vector instructions | Scalar accesses |")
        print("|---|---:|---:|---:|---:|---:|")
        for name in [name for name in arguments if name in WORKLOADS] or WORKLOADS:
            counts = run_workload(name, soc)
            ratios = " | ".join(f"{x:.2f}" for x in (counts.traffic, counts.raw_traffic, counts.balance))
            print(f"| `{name}` | {ratios} | {counts.vector_instructions:,} | {counts.scalar_accesses} |")


if __name__ == "__main__":
    main(sys.argv[1:])
