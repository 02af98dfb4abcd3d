"""From the ops of Paddle 2 to those of Paddle 3, whose rules then apply.

An old op has named slots and attributes. Each goes to the rule's parameter of its name, or of another that
the same thing has had.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from opc.frontends.mapping import Rule
from opc.frontends.paddle.legacy import RENAMED
from opc.frontends.paddle.parameters import TYPE_CODES
from opc.frontends.paddle.pdmodel import LegacyOp, LegacyVariable
from opc.frontends.paddle.program import Operation, Result
from opc.frontends.paddle.table import TABLE
from opc.shapes.types import UNKNOWN


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in text.split())


_NAMES = {old: new for old, (new, _) in RENAMED.items()} | _pairs(
    """
    bicubic_interp_v2:bicubic_interp bilinear_interp:sized_interp bilinear_interp_v2:bilinear_interp
    brelu:hardtanh crop_tensor:crop deformable_conv_v1:deformable_conv diag_v2:diag elementwise_fmax:fmax
    elementwise_fmin:fmin elementwise_heaviside:heaviside expand:tile
    fill_constant_batch_size_like:full_batch_size_like fill_zeros_like:full_like flatten:flatten2
    grid_sampler:grid_sample hard_shrink:hardshrink hard_sigmoid:hardsigmoid hard_swish:hardswish
    isfinite_v2:isfinite isinf_v2:isinf isnan_v2:isnan linear_interp_v2:linear_interp matmul:scaled_matmul
    nearest_interp:sized_interp nearest_interp_v2:nearest_interp one_hot:one_hot_v1 range:arange
    reduce_amax:amax reduce_amin:amin reshape2:reshape shuffle_channel:channel_shuffle size:numel
    squeeze2:squeeze sum:add_n top_k:topk trilinear_interp_v2:trilinear_interp unsqueeze2:unsqueeze
    expand_v2:expand where_index:nonzero uniform_random:uniform gaussian_random:gaussian
    """
)
_PARAMETERS = _pairs(
    """
    alpha:negative_slope axes:axis axis:perm b_boxes:bboxes data_layout:data_format depth:num_classes dim:axis
    dropout_implementation:mode dropout_prob:p expand_shapes:shape expand_times:repeat_times factor:y
    group:groups ids:index,x index:indices input:x,arr keep_dim:keepdim ksize:kernel_size lambda:threshold
    maxlen:max_len num:count operands:x other:y out_dtype:dtype r_o_is:boxes rois_num:boxes_num
    threshold:t_max trans_x:transpose_x trans_y:transpose_y value:values,pad_value vec:y w:weight
    x:input,inputs,arr boxes:x iou_threshold:threshold
    """
)
_IGNORED = re.compile(
    r"op_\w+|\w*(mkldnn|onednn|cudnn)\w*|Scale_\w+|with_quant_attr|out_threshold|is_test|in_dtype|force_cpu|place_type|"
    r"workspace_size_MB|exhaustive_search|is_sparse|str_value|MomentumTensor|Seed|DropoutState|\w+_data_format"
)
"""What tunes a kernel or serves training. Any other attribute that no rule takes must be off."""
_USUAL = {
    "axis": -1,
    "data_format": "AnyLayout",
    "head_number": 1,
    "out_dtype": -1,
    "dtype": 5,
    "beta": 1,
    "threshold": 6,
    "scale": 6,
    "offset": 3,
}
"""Or must have the value that the op of Paddle 3 has built in."""
_RESULTS = (
    *("Out", "out", "Y", "Output", "Result", "Boxes", "OutputBox", "Scores", "Variances"),
    *("Indices", "indices", "Index", "Counts", "NmsRoisNum", "RoisNum", "KeepBoxesIdxs"),
    *("Mask", "DropoutState", "State"),
)
_VECTOR_RESULTS = ("broadcast_tensors", "meshgrid", "split", "split_with_num", "unbind", "unstack")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[^_])(?=[A-Z])", "_", name).lower()


def _parameter(rule: Rule, key: str) -> str | None:
    name = _snake_case(key)
    stem = re.sub(r"_tensor(_list)?$", "", name)
    names = (name, stem, *_PARAMETERS.get(stem, "").split(","))
    return next((name for name in names if name in rule.parameters), None)


def _special(op: LegacyOp, variables: dict[str, LegacyVariable]) -> LegacyOp:
    """The ops that need more than new names."""
    name, inputs, attributes = _NAMES.get(op.name, op.name), dict(op.inputs), dict(op.attributes)
    if name in ("full", "full_batch_size_like") and attributes.get("str_value"):
        text = attributes["str_value"]
        attributes["value"] = int(text) if re.fullmatch(r"-?\d+", text) else float(text)
    elif name in ("assign_value", "set_value"):
        lists = [attributes.pop(key) for key in list(attributes) if key.endswith("values")]
        attributes["values"] = next(filter(None, lists), [])
        if name == "set_value":
            del attributes["dtype"]
        if "ValueTensor" in inputs:
            name, attributes["shape"] = "set_value_with_tensor", []
    elif name == "tril_triu":
        name = "tril" if attributes.pop("lower") else "triu"
    elif name == "split" and attributes.get("num"):
        name = "split_with_num"
    elif name == "arange" and (type := variables[op.outputs["Out"][0]].type):
        attributes["dtype"] = str(type.dtype)
    elif name == "isclose":
        attributes |= {key: float(attributes[key]) for key in ("rtol", "atol")}
    elif name == "round" and op.release < 3:
        name = "round_half_away"
    elif name == "mean":
        attributes.setdefault("dim", [])
    elif name.endswith("_interp") and "Scale" in inputs:
        inputs["ScaleTensor"] = inputs.pop("Scale")
    if (
        op.release < 3
        and "ends" in attributes
        and (steps := attributes.get("strides") or attributes.get("steps"))
    ):
        if name == "strided_slice":
            attributes["ends_at_first"] = [k for k, end in enumerate(attributes["ends"]) if end < -1]
        # Going backwards, an end of -1 was no end.
        attributes["ends"] = [
            -(2**31) if end == -1 >= step else end for end, step in zip(attributes["ends"], steps)
        ]
    if attributes.get("reduce_all"):
        attributes["dim" if "dim" in attributes else "axis"] = []
        del attributes["reduce_all"]
    return replace(op, name=name, inputs=inputs, attributes=attributes)


class _Upgrader:
    def __init__(self, variables: dict[str, LegacyVariable]) -> None:
        self.variables = variables
        self.operations: list[Operation] = []
        self.ids: dict[str, int] = {}
        """The value that each variable holds now."""
        self._numbers = itertools.count(1)

    def add(
        self,
        name: str,
        operands: Sequence[int],
        attributes: dict[str, Any],
        types: Sequence[Any],
        keywords: Sequence[str] = (),
    ) -> list[int]:
        results = [Result(next(self._numbers), type) for type in types]
        self.operations.append(Operation(name, list(operands), results, attributes, keywords=tuple(keywords)))
        return [result.id for result in results]

    def declare(self, name: str, op: str, /, **attributes: Any) -> None:
        (self.ids[name],) = self.add(op, [], attributes, [self.variables[name].type])

    def _read(self, name: str) -> int:
        return self.ids.get(name) or next(self._numbers)

    def _arguments(self, op: LegacyOp, rule: Rule) -> tuple[dict[str, int], dict[str, Any]]:
        hints: dict[str, str] = getattr(rule.function, "__annotations__", {})
        operands, attributes = {}, {}
        for key, value in op.attributes.items():
            if (name := _parameter(rule, key)) is None:
                if value and value != _USUAL.get(key) and not _IGNORED.fullmatch(key):
                    attributes[key] = value
            elif not name.endswith("dtype") or isinstance(value, str):
                attributes[name] = value
            elif value != -1:
                attributes[name] = str(TYPE_CODES.get(value, value))
        for slot, names in op.inputs.items():
            if _IGNORED.fullmatch(slot):
                continue
            name, ids = _parameter(rule, slot) or slot, list(map(self._read, names))
            is_vector = len(ids) > 1 or hints.get(name, "").startswith("list[Value]")
            (operands[name],) = (
                self.add("builtin.combine", ids, {}, [[UNKNOWN] * len(ids)]) if is_vector else ids
            )
            attributes.pop(name, None)
        absent = (n for n in rule.parameters if n not in operands and hints.get(n, "").endswith("| None"))
        return operands, dict.fromkeys(absent) | attributes

    def _aligned(self, op: LegacyOp) -> LegacyOp:
        """An elementwise op's `axis` says at which dim of the higher rank the other operand starts."""
        pair = [self._read(op.inputs[slot][0]) for slot in "XY"]
        self.ids["@X"], self.ids["@Y"] = self.add(
            "elementwise_axis", pair, {"axis": op.attributes["axis"]}, [UNKNOWN] * 2
        )
        return replace(op, inputs={"X": ["@X"], "Y": ["@Y"]}, attributes=op.attributes | {"axis": -1})

    def upgrade(self, old: LegacyOp) -> None:
        is_aligning = old.attributes.get("axis", -1) != -1 and old.inputs.keys() == {"X", "Y"}
        op = _special(self._aligned(old) if is_aligning else old, self.variables)
        if (rule := TABLE.find(op.name)) is None:
            names = list(itertools.chain(*op.outputs.values()))
            self.ids.update(zip(names, self.add(old.name, [], {}, [UNKNOWN] * len(names))))
            return
        operands, attributes = self._arguments(op, rule)
        filled = [slot for slot in _RESULTS if slot in op.outputs]
        slots = [op.outputs[slot] for slot in filled]
        is_vector = op.name in _VECTOR_RESULTS
        types = [
            [UNKNOWN] * len(names) if len(names) > 1 or is_vector or slot == "State" else UNKNOWN
            for slot, names in zip(filled, slots)
        ]
        results = self.add(op.name, list(operands.values()), attributes, types, list(operands))
        for names, type, id in zip(slots, types, results):
            parts = self.add("builtin.split", [id], {}, type) if isinstance(type, list) else [id]
            self.ids.update(zip(names, map(self._as_declared, names, parts)))

    def _as_declared(self, name: str, id: int) -> int:
        """Before version 2.5 Paddle had no tensors of rank 0, and gave one element in a vector."""
        type = self.variables[name].type if name in self.variables else None
        return self.add("at_least_vector", [id], {}, [UNKNOWN])[0] if type and type.shape == (1,) else id


def upgraded(
    variables: dict[str, LegacyVariable], ops: list[LegacyOp], damaged: Callable[[str], Exception]
) -> list[Operation]:
    upgrader = _Upgrader(variables)
    for name, variable in variables.items():
        if variable.is_persistable and variable.type:
            upgrader.declare(name, "builtin.parameter", parameter_name=name, persistable=True)
    feeds_first = sorted(
        ops, key=lambda op: (0, str(op.attributes.get("col")).zfill(9)) if op.name == "feed" else (1, "")
    )
    for op in feeds_first:
        try:
            if op.name == "feed":
                upgrader.declare(name := op.outputs["Out"][0], "feed", name=name)
            elif op.name == "fetch":
                attributes = {"name": (name := op.inputs["X"][0]), "col": op.attributes["col"]}
                upgrader.add("fetch", [upgrader.ids[name]], attributes, [UNKNOWN])
            else:
                upgrader.upgrade(op)
        except (LookupError, ValueError, TypeError) as error:
            raise damaged(f"an op {op.name} of the program is damaged, at {error}") from None
    return upgrader.operations
