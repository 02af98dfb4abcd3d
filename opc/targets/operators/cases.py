"""An operator's system-test cases, in the format that the vendor's `msopst` and `opc test` read."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opc.shapes.signature import Setting
from opc.targets.operators.description import Attribute, Operator
from opc.targets.operators.element_types import ASCEND_TYPES
from opc.targets.operators.samples import Sample, SampleTensor, refused_attributes, refused_shape
from opc.targets.operators.templates import Templates

_render = Templates(Path(__file__).with_name("templates")).render


def case_files(operator: Operator, samples: Sequence[Sample], unit: str) -> dict[str, bytes]:
    """The case file, the results that it expects, and the samples' data. `unit` names their folder."""
    folder = f"testcases/st/{operator.snake}/{unit}"
    tensors = (tensor for sample in samples for tensor in (*sample.inputs, *sample.outputs))
    return {
        f"{folder}/{operator.name}_case.json": _case_file(operator, samples).encode(),
        f"{folder}/{operator.snake}_expect.py": _render("expect.py", op=operator, samples=samples),
        **{f"testcases/data/{tensor.path}": tensor.array.tobytes() for tensor in tensors},
    }


def _case_file(operator: Operator, samples: Sequence[Sample]) -> str:
    """A case for each sample, with its stored inputs and results, then calls that must be refused."""
    cases = []
    for number, sample in enumerate(samples):
        case = _case(operator, f"sample{number}", sample, sample.attributes)
        for described, tensor in zip(case["input_desc"], sample.inputs):
            # msopst cannot read a file for rank 0, and the operator takes one element at any rank.
            described |= {"shape": described["shape"] or [1], "value": f"../../../data/{tensor.path}"}
        case["calc_expect_func_file"] = f"{operator.snake}_expect.py:sample{number}"
        case["error_threshold"] = [max(*(t.tolerance[0] for t in sample.outputs), 1e-6), 0.0]
        cases.append(case)
    for sample in samples[:1]:
        for attribute, value in refused_attributes(operator, sample).items():
            attributes = {**sample.attributes, attribute: value}
            cases.append(_case(operator, f"bad_{attribute.name}", sample, attributes) | {"expect": "failed"})
        if operator.inputs:
            cases.append(_case(operator, "wrong_shape", sample, sample.attributes) | {"expect": "failed"})
            cases[-1]["input_desc"][-1]["shape"] = refused_shape(operator.inputs[-1])
    return json.dumps(cases, indent=2) + "\n"


def _case(
    operator: Operator, name: str, sample: Sample, attributes: Mapping[Attribute, Setting]
) -> dict[str, Any]:
    values = {attribute: attributes.get(attribute, attribute.default) for attribute in operator.attributes}
    return {
        "case_name": f"Test_{operator.name}_{name}",
        "op": operator.name,
        "input_desc": [_described(tensor) for tensor in sample.inputs],
        "output_desc": [_described(tensor) for tensor in sample.outputs],
        # JSON has no infinity. A sample has one only as a default, which needs no mention.
        "attr": [
            {"name": a.name, "type": a.word, "value": v}
            for a, v in values.items()
            if all(map(math.isfinite, v if isinstance(v, tuple) else [v]))
        ],
    }


def _described(tensor: SampleTensor) -> dict[str, Any]:
    word = ASCEND_TYPES[tensor.dtype].word
    return {"name": tensor.name, "format": ["ND"], "type": [word], "shape": list(tensor.shape)}
