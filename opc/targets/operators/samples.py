"""Calls of an operator with known results, for the tests that its project holds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opc.dialect.ops.creation import number_as
from opc.errors import OpcError
from opc.runtime.tolerance import tolerance_for
from opc.shapes import dims
from opc.shapes.dtypes import Array, DType, as_dtype, convert
from opc.shapes.signature import Setting
from opc.targets.operators.description import Attribute, Operator, Port

Oracle = Callable[[int, Mapping[str, Array], Mapping[str, int]], Sequence[Array]]
"""The results of a form on NumPy, for its inputs and parameters by name, and the values of its symbols."""

Example = tuple[Mapping[str, dims.Shape], Mapping[str, list[int]]]
"""At any rank: the shapes of the open inputs, and the elements of those that give sizes."""
MAX_SAMPLE_BYTES = 1 << 26
_SMALL_SIZES = (3, 4, 2, 8, 1, 6, 12, 16, 24, 32, 64, 128, 256)
_AWKWARD_SIZES = (19, 7, 5, 18, 10, *_SMALL_SIZES[::-1])


@dataclass(frozen=True, eq=False)
class SampleTensor:
    """`path` is that of its file within `testcases/data`."""

    name: str
    path: str
    array: Array

    @property
    def dtype(self) -> DType:
        return as_dtype(self.array.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def tolerance(self) -> tuple[float, float]:
        relative, absolute = tolerance_for(self.array)
        return relative, absolute and float(f"{absolute:.2g}")


@dataclass(frozen=True)
class Sample:
    """`attributes` has those that differ from their defaults."""

    form: int
    sizes: Mapping[str, int]
    attributes: Mapping[Attribute, Setting]
    inputs: Sequence[SampleTensor]
    outputs: Sequence[SampleTensor]

    def inferred(self, operator: Operator, output: int, knows_dims: bool = True) -> list[int]:
        """An output's shape when the graph is compiled: -1 where that takes values, or unknown dims."""
        signature = operator.signature
        if operator.ranks:
            return list(self.outputs[output].shape)
        known = {
            name
            for name, (source, _) in signature.definitions.items()
            if source.input in signature.defaults or (knows_dims and not source.is_element)
        }
        sizes = zip(operator.outputs[output].shape, self.outputs[output].shape)
        return [actual if {v.name for v in dims.variables(size)} <= known else -1 for size, actual in sizes]


def samples(
    operator: Operator, oracle: Oracle, max_bytes: int = MAX_SAMPLE_BYTES
) -> tuple[list[Sample], list[str]]:
    """Two for each form: small positive numbers with the default attributes, then awkward sizes, both signs
    and other attributes. There may be fewer; the second list tells of each form that has none, and why.
    """
    found: list[Sample] = []
    gaps = []
    for form, types in enumerate(operator.forms):
        reason = f"opc found no sizes that meet the guards and give results, within {max_bytes >> 20} MiB"
        for is_plain in (True, False):
            for sizes, values, example in _examples(operator, form, is_plain, max_bytes):
                try:
                    found.append(
                        _sample(operator, oracle, form, sizes, values, example, is_plain, len(found))
                    )
                    break
                except OpcError as error:
                    reason = f"the reference refuses opc's inputs: {error.diagnostics[0].message}"
                except MemoryError:
                    reason = "there is not enough memory for the reference"
        if not any(sample.form == form for sample in found):
            gaps.append(f"no generated test computes {operator.name} for {types}: {reason}")
    return found, gaps


def _examples(
    operator: Operator, form: int, is_plain: bool, max_bytes: int
) -> Iterator[tuple[dict[str, int], dict[str, Setting], Example]]:
    for sizes, values in _trials(operator, form, is_plain, max_bytes):
        examples = (
            operator.ranks.examples(_SMALL_SIZES if is_plain else _AWKWARD_SIZES)
            if operator.ranks
            else [({}, {})]
        )
        yield from ((sizes, values, example) for example in examples)


def _trials(
    operator: Operator, form: int, is_plain: bool, max_bytes: int
) -> Iterator[tuple[dict[str, int], dict[str, Setting]]]:
    """Values of the symbols and of the parameters that meet the guards, the likeliest to be useful first."""
    signature, trial_sizes = operator.signature, _SMALL_SIZES if is_plain else _AWKWARD_SIZES
    generator = np.random.default_rng(0)
    lists = {name: value for name, value in signature.defaults.items() if isinstance(value, tuple)}
    listed = signature.bind(
        {name: (len(value),) for name, value in lists.items()},
        {n: tuple(map(int, v)) for n, v in lists.items() if signature.element_symbols(n)},
    )
    keeps_defaults = is_plain or operator.ranks
    symbols = [
        n for n in operator.symbols if n not in listed and not (keeps_defaults and n in signature.defaults)
    ]
    shapes = [port.shape for port in (*operator.inputs, *operator.outputs)]
    # Distinct sizes show a swapped pair of dims. Equal ones meet most guards, and random ones the rest.
    attempts = [
        [trial_sizes[k % 4] for k in range(len(symbols))],
        *([size] * len(symbols) for size in trial_sizes),
    ]
    attempts += [generator.integers(1, 9, len(symbols)).tolist() for _ in range(500 if symbols else 0)]
    left = 4
    for attempt in dict.fromkeys(map(tuple, attempts)):
        sizes = {n: int(d) for n, d in signature.scalars.items() if n in signature.definitions}
        sizes |= dict(zip(symbols, attempt)) | {name: int(size) for name, size in listed.items()}
        if any(dims.substitute(guard.condition, sizes) != 1 for guard in operator.guards):
            continue
        concrete = [[int(dims.substitute(size, sizes)) for size in shape] for shape in shapes]
        types = (*operator.forms[form].inputs, *operator.forms[form].outputs)
        total = sum(math.prod(shape) * dtype.itemsize for shape, dtype in zip(concrete, types))
        has_results = any(map(math.prod, concrete[len(operator.inputs) :]))
        if total <= max_bytes and has_results and all(size >= 0 for shape in concrete for size in shape):
            yield (
                sizes,
                {n: sizes.get(n, d if is_plain else _another(d)) for n, d in signature.defaults.items()},
            )
            if not (left := left - 1):
                return


def _another(default: Setting) -> Setting:
    if isinstance(default, float):
        return float(number_as(default / 4 or 0.25, DType.f32)) if math.isfinite(default) else default
    return not default if isinstance(default, bool) else default


def _sample(
    operator: Operator,
    oracle: Oracle,
    form: int,
    sizes: Mapping[str, int],
    values: Mapping[str, Setting],
    example: Example,
    is_plain: bool,
    number: int,
) -> Sample:
    signature, generator = operator.signature, np.random.default_rng(number)
    arrays = {}
    for port, dtype in zip(operator.inputs, operator.forms[form].inputs):
        shape = tuple(int(dims.substitute(size, sizes)) for size in example[0].get(port.source, port.shape))
        # Integers are often indices, and 0 and 1 are the likeliest to be valid.
        floats = generator.uniform(0.1 if is_plain else -2, 2, shape)
        array = np.array(convert(floats if dtype.is_float else generator.integers(0, 2, shape), dtype))
        for position, symbol in enumerate(signature.element_symbols(port.source)):
            array.flat[position] = (
                number_as(sizes[symbol], dtype) if symbol in sizes else array.flat[position]
            )
        if (entries := example[1].get(port.source)) is not None:
            array = np.array(entries, dtype.dtype).reshape(-1 if port.shape else ())
        arrays[port.source] = array
    parameters = {
        a.source: convert(np.asarray(values[a.source]), a.dtype) for a in operator.attributes if not a.choices
    }
    with np.errstate(all="ignore"):
        results = oracle(form, arrays | parameters, sizes)
    chosen = {**values, **operator.forms[form].choices}
    attributes = {
        a: chosen[a.source] for a in operator.attributes if repr(chosen[a.source]) != repr(a.default)
    }

    def tensors(ports: Sequence[Port], data: Sequence[Array]) -> list[SampleTensor]:
        paths = (f"{operator.snake}/sample{number}_{port.name}.bin" for port in ports)
        return [SampleTensor(port.name, path, np.asarray(a)) for port, path, a in zip(ports, paths, data)]

    inputs = tensors(operator.inputs, list(arrays.values()))
    return Sample(form, sizes, attributes, inputs, tensors(operator.outputs, results))


def refused_shape(port: Port) -> list[int]:
    return [1] * 9 if port.is_open else [2, 3] if port.is_scalar else [2] * (len(port.shape) + 1)


def refused_attributes(operator: Operator, sample: Sample) -> dict[Attribute, int]:
    """The attributes for which -1 breaks a rule, with the other sizes as in the sample."""

    def is_refused(attribute: Attribute) -> bool:
        sizes = {**sample.sizes, attribute.source: -1}
        return bool(attribute.choices) or any(
            dims.substitute(g.condition, sizes) == 0 for g in operator.guards
        )

    return {a: -1 for a in operator.attributes if a.kind == "Int" and is_refused(a)}
