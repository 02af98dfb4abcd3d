"""Names and numbers that the toolkit cannot take in an operator's definition."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from opc.dialect.definition import definitions
from opc.errors import Diagnostic, Location

_PYTHON_NAMES = """
    arg ascendc_src_dir ascendc_src_dir_ex ascendc_src_file attr bisheng bisheng_path code_channel compile_op
    custom_all_compile_options custom_all_compile_options_soc custom_compile_options
    custom_compile_options_soc get_code_channel get_current_build_config get_dtype_fmt_options
    get_kernel_source get_shortsoc_compile_option get_soc_spec get_src_file_from_dict impl_mode isinstance
    kernel_name locals op_info op_type options origin_func_name os re result shutil soc_short soc_version src
    tikcpp_path
"""
"""Attributes become parameters of a Python function, which uses these itself."""
_ACLNN_NAMES = """
    acl_in_executor attr_desc dfx_id executor executor_space in_cont_workspace_size in_un_cont_tensors
    input_desc nnop_executor op_type out output_desc soc_name_list soc_name_list_len soc_support_list
    soc_support_list_len support_list tiling_id time_stamp workspace_size
"""
"""Inputs and attributes become parameters of a C++ function, in camelCase, which has these too."""
_FUSED_AND_RENAMED = """
    AddLayerNorm AddN AddRmsNorm AddRmsNormQuant ApplyAdam ApplyAdamW ApplyRotaryPosEmb AscendQuant Assign
    BatchMatMul BiasAdd ClipByValue Conv2D CrossEntropyLoss DeepNorm Dropout DynamicQuant Embedding FastGelu
    Fill FlashAttentionScore FloorDiv FloorMod GeGlu GemmaRmsNorm Glu Identity Linear MaskedFill MseLoss Mul
    Neg OnesLike Range RealDiv RotaryMul RotaryPositionEmbedding Select Sub SwiGlu Swish TopK ZerosLike
"""
"""Built-in operators that opc has no op of the same name for."""


def _key(name: str) -> str:
    return name.replace("_", "").lower()


@cache
def _built_in_keys() -> frozenset[str]:
    return frozenset(map(_key, (*definitions(), *_FUSED_AND_RENAMED.split())))


def is_built_in(op_type: str, *, has_aclnn: bool) -> bool:
    """Whether the toolkit is likely to have an operator of this name. It has more than opc knows of."""
    if op_type == "LogSpace":
        return has_aclnn  # It is an aclnn function only, and no type of a graph's node.
    stem = re.sub(r"^Reduce(?=[A-Z])|(Grad|Backward)?(V\d)?D?$", "", op_type)
    return not _built_in_keys().isdisjoint(map(_key, (op_type, stem)))


def built_in_warning(op_type: str, location: Location | None) -> Diagnostic:
    message = f"the toolkit has its own {op_type}, whose callers would reach this operator"
    return Diagnostic("built-in", message, location, op_type, "choose another name", "warning")


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name[:1].lower() + name[1:])


def rejected_names(inputs: Sequence[str], outputs: Sequence[str], attributes: Sequence[str]) -> list[str]:
    """Those with which the toolkit's generators fail, or write an aclnn function that does not compile."""
    results = [f"{name}_out" for name in outputs if len(outputs) > 1]
    taken = set(map(_camel_case, (*_ACLNN_NAMES.split(), *results)))
    in_aclnn = [
        name
        for name in (*inputs, *attributes)
        if _camel_case(name) in taken or re.fullmatch(r"tmp\d+", _camel_case(name))
    ]
    return list(dict.fromkeys([*in_aclnn, *(name for name in attributes if name in _PYTHON_NAMES.split())]))


def survives_printing(default: float) -> bool:
    """The generators print a float default with 6 digits, and an infinity or NaN as a bare word."""
    with np.errstate(over="ignore"):
        rounded = np.float32(default)
        return math.isfinite(rounded) and bool(np.float32(f"{rounded:.6g}") == rounded)
