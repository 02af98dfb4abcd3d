"""`opc bench`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import opc
from opc.cli.inputs import Inputs, input_options
from opc.cli.model import ModelArgument, model_options
from opc.cli.options import target_options

if TYPE_CHECKING:
    from opc.tools.bench import KernelTime, Roof

_MAX_SOURCES = 100


@click.command("bench")
@model_options
@input_options
@target_options
@click.option(
    "--seconds", type=click.FloatRange(0, 3600), default=0.5, help="How long to measure. Default: 0.5."
)
def command(model: ModelArgument, inputs: Inputs, options: dict[str, Any], seconds: float) -> None:
    """Time a model or a compiled folder, and each of its kernels beside its roofline. Times are medians."""
    from opc.tools.bench import measure_roof, time_call, time_kernels

    executable = model.executable(options)
    arrays = inputs.arrays(executable.module)
    whole, kernels = time_call(executable, arrays, seconds), time_kernels(executable, arrays, seconds)
    click.echo(", ".join(f"{name}: {opc.TensorType.of(array)}" for name, array in arrays.items()))
    if kernels:
        _print_kernels(kernels, measure_roof(executable, kernels))
    click.echo(f"whole call on {executable.target}: {whole * 1e6:.1f} us")


def _print_kernels(kernels: Sequence[KernelTime], roof: Roof) -> None:
    click.echo(f"{'kernel':10}{'time, us':>12}{'roof, us':>12}{'share':>8}{'GB/s':>9}  source ops")
    total = max(sum(kernel.seconds for kernel in kernels), 1e-9)
    for kernel in kernels:
        speed = kernel.moved / max(kernel.seconds, 1e-9) / 1e9
        sources = ", ".join(kernel.sources) or "copy"
        sources = sources if len(sources) <= _MAX_SOURCES else f"{sources[:_MAX_SOURCES]}..."
        times = f"{kernel.seconds * 1e6:12.1f}{roof.least_seconds(kernel) * 1e6:12.1f}"
        click.echo(f"{kernel.name:10}{times}{kernel.seconds / total:8.1%}{speed:9.1f}  {sources}")
    click.echo(f"roof: {roof.bytes / 1e9:.1f} GB/s, {roof.multiply_adds / 1e9:.1f} G multiply-adds/s")
