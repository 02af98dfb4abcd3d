"""The specialisations of one function that make up an operator."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from opc.dialect.arguments import OptionalElementType
from opc.dialect.attributes import TypeAttr
from opc.dialect.builder import Builder
from opc.dialect.context import new_module
from opc.dialect.function import FuncOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import number_as
from opc.dialect.replay import Replay
from opc.errors import OpcError, UnsupportedError, VerifyError
from opc.passes.canonicalize import CanonicalizeDims
from opc.passes.lasting import ForgetUpdates
from opc.passes.openness import Openness
from opc.shapes.dtypes import Array, DType, as_dtype
from opc.shapes.signature import Signature
from opc.shapes.types import TensorType
from opc.targets.operators.description import Operator
from opc.targets.operators.element_types import ASCEND_TYPES
from opc.targets.operators.names import EDITION, FOR_AI_CPU, Conventions
from opc.targets.operators.ranks import HINT, AnyRank
from opc.targets.operators.retyping import Retyping, following, retyping_refusal

DEFAULT_TYPES = (DType.f32, DType.f16)
"""What a function that leaves its types open is registered for, unless the options say otherwise."""
MAX_VARIANTS = 64
_ELEMENT_TYPE = OptionalElementType.__metadata__[0]  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Variant:
    """`function` is at the stage `canonical`, and has lost the parameters that are in `choices`. With
    `ranks`, it is the core of a function of any rank."""

    function: FuncOp
    choices: Mapping[str, int]
    ranks: AnyRank | None = None

    @property
    def whole(self) -> FuncOp:
        """What a call computes."""
        return self.ranks.source if self.ranks else self.function

    def ir(self, *, keeps_updates: bool = False) -> ModuleOp:
        """A copy, for passes to change. By default it does not say what a call does to its inputs."""
        function = self.function.clone()
        if not keeps_updates:
            ForgetUpdates().run(function)
        return new_module([function])


def describe(
    title: str, source: FuncOp, specialised: Sequence[Variant], conventions: Conventions = FOR_AI_CPU
) -> Operator:
    """The one operator for all of `variants(source, ...)`."""
    functions, choices = [v.function for v in specialised], [v.choices for v in specialised]
    return Operator(title, functions, source.signature, choices, conventions, specialised[0].ranks)


def variants(source: FuncOp, dtypes: Sequence[str | DType] = (), edition: int = EDITION) -> list[Variant]:
    """One for each of `dtypes` as the type of the inputs, times one for each as a type parameter's value."""
    signature, given = source.signature, list(dict.fromkeys(map(as_dtype, dtypes)))
    if not signature.outputs:
        raise UnsupportedError("an operator needs a result, and the model has none", code="function")
    for dtype in (
        *given,
        *(type.dtype for type in (*signature.inputs.values(), *signature.outputs.values())),
    ):
        if dtype and dtype.is_encoded:
            hint = "pass its bytes, or its parts, and convert them in the model"
            raise UnsupportedError(f"an operator cannot take or give {dtype}", code="dtype", hint=hint)
    for name in signature.defaults.keys() - signature.scalars.keys():
        if (element := signature.inputs[name].dtype) not in (DType.i64, DType.f32):
            message = f"a list attribute holds i64 or f32, and the parameter {name!r} holds {element}"
            raise UnsupportedError(message, code="parameter")
    generic, selectors = _generic_inputs(signature), type_parameters(source)
    if given and not generic and not selectors:
        raise UnsupportedError("the model has no input that could take the types of dtypes", code="dtypes")
    is_open = any(signature.inputs[name].dtype is None for name in generic)
    input_types: Sequence[DType | None] = (
        (given or DEFAULT_TYPES) if generic and (given or is_open) else [None]
    )
    codes = [ASCEND_TYPES[dtype].code for dtype in given or DEFAULT_TYPES]
    values = [dict.fromkeys([int(signature.scalars[name]), *codes]) for name in selectors]
    combinations = list(itertools.islice(itertools.product(input_types, *values), MAX_VARIANTS + 1))
    if len(combinations) > MAX_VARIANTS:
        raise UnsupportedError(f"the operator would have more than {MAX_VARIANTS} variants", code="limit")
    return [
        _variant(source, dtype and dict.fromkeys(generic, dtype), dict(zip(selectors, chosen)), edition)
        for dtype, *chosen in combinations
    ]


def registered_inputs(
    source: FuncOp, dtypes: Sequence[str | DType], wanted: Mapping[str, DType]
) -> dict[str, DType]:
    """The tensors' types in the variant that has the `wanted` ones: the declared types, or else the first."""
    tensors = source.signature.tensors
    generic = _generic_inputs(source.signature)
    declared = {name: type.dtype for name, type in tensors.items() if type.dtype}
    choices = dtypes or DEFAULT_TYPES * (len(declared) < len(tensors))
    forms = [declared | dict.fromkeys(generic, as_dtype(dtype)) for dtype in choices] or [declared]
    for form in sorted(forms, key=lambda form: form != declared):
        if wanted.items() <= form.items():
            return form
    shown = [", ".join(f"{name}: {dtype}" for name, dtype in form.items()) for form in (wanted, *forms)]
    hint = f"it takes ({') or ('.join(shown[1:])}); choose others with --dtypes"
    raise VerifyError(f"the operator is not registered for ({shown[0]})", code="input-type", hint=hint)


def can_be_operator(source: FuncOp, dtypes: Sequence[str | DType] = ()) -> bool:
    """Whether the variants settle all that the function leaves open. If not, each call specialises it."""
    try:
        variants(source, dtypes)
    except UnsupportedError as error:
        if error.diagnostics[0].code != "unknown-type":
            raise
        return False
    return True


def type_parameters(function: FuncOp) -> list[str]:
    """The parameters that give an op its element type."""
    used = set()
    for op in function.block.ops:
        if isinstance(op, GraphOp):
            arguments = op.arguments()
            used |= {arguments.get(f.name) for f in op.definition.fields() if f.kind is _ELEMENT_TYPE}
    signature = function.signature
    return [
        n for n, ssa in zip(signature.inputs, function.block.args) if n in signature.defaults and ssa in used
    ]


def _generic_inputs(signature: Signature) -> list[str]:
    """The inputs of open type. Failing those, all that share the type of the first float, or number."""
    dtypes = [type.dtype for type in signature.tensors.values()]
    leading = min(dtypes, key=lambda d: 0 if d is None else 1 if d.is_float else 2 + d.is_bool, default=None)
    return [name for name, type in signature.tensors.items() if type.dtype is leading]


def _variant(
    source: FuncOp, dtypes: Mapping[str, DType] | None, choices: Mapping[str, int], edition: int
) -> Variant:
    types = dict(source.signature.inputs)
    types |= {name: replace(types[name], dtype=dtype, values=None) for name, dtype in (dtypes or {}).items()}
    try:
        for name in [name for name, type in types.items() if type.shape is None]:
            if _is_scalar(source, types, choices, name):
                types[name] = replace(types[name], shape=(1,))
        # A replay may respell a guard, so the variant of the declared type goes through it like the others.
        is_same = types == source.signature.inputs and not choices and not dtypes
        typed = source if is_same else _retyped(source, types, choices, edition)
        function = CanonicalizeDims().run(typed)
    except OpcError as error:
        when = f", with inputs of {next(iter(dtypes.values()))}" if dtypes else ""
        raise type(error)(replace(d, message=d.message + when) for d in error.diagnostics) from None
    ranks = None
    if Openness(function).error("", HINT) or any(t.shape is None for t in types.values()):
        ranks = AnyRank(typed)
        function = CanonicalizeDims().run(ranks.core)
    if problem := Openness(function).error("its type is not known until the call", HINT):
        raise problem
    return Variant(function, choices, ranks)


def _is_scalar(
    source: FuncOp, types: Mapping[str, TensorType], choices: Mapping[str, int], name: str
) -> bool:
    """Whether the shape rules refuse more than one element in this input, of which the rank is open."""
    with contextlib.suppress(OpcError):
        _retyped(source, {**types, name: replace(types[name], shape=(2,))}, choices)
        return False
    with contextlib.suppress(OpcError):
        _retyped(source, {**types, name: replace(types[name], shape=())}, choices)
        return True
    return False


def with_types(source: FuncOp, inputs: Mapping[str, Array]) -> FuncOp:
    """The function for the element types of these inputs, as a variant of its operator computes it."""
    types = {
        name: TensorType(type.dtype and as_dtype(inputs[name].dtype), type.shape)
        for name, type in source.signature.inputs.items()
    }
    return source if types == source.signature.inputs else _retyped(source, types, {})


def _retyped(
    source: FuncOp, types: Mapping[str, TensorType], choices: Mapping[str, int], edition: int = EDITION
) -> FuncOp:
    """The function on inputs of other types. Where its ops insist on the float type that it declares, as
    StableHLO's do, narrower floats are widened to that on the way in."""
    try:
        return _replayed(source, types, choices, {}, edition)
    except VerifyError:
        pairs = ((name, type.dtype, types[name].dtype) for name, type in source.signature.inputs.items())
        widened = {
            name: old
            for name, old, new in pairs
            if old and new and old.is_float and new.is_float and new.itemsize < old.itemsize
        }
        if not widened:
            raise
        return _replayed(source, types, choices, widened, edition)


def _replayed(
    source: FuncOp,
    types: Mapping[str, TensorType],
    choices: Mapping[str, int],
    widened: Mapping[str, DType],
    edition: int,
) -> FuncOp:
    signature, g = source.signature, Builder()
    with g.at(source.location):
        arguments = {
            name: g.constant(number_as(choices[name], DType.i64))
            if name in choices
            else g.input(name, type, signature.defaults.get(name))
            for name, type in types.items()
        }
        arguments |= {name: g.cast(arguments[name], dtype) for name, dtype in widened.items()}
    # The declared types are being replaced, so a copy declares the new ones.
    template = source.clone()
    for ssa, value in zip(list(template.block.args), arguments.values()):
        Rewriter.replace_value_with_new_type(ssa, TypeAttr(value.type))
    pairs = ((signature.inputs[name].dtype, type.dtype) for name, type in types.items())
    changes = {old: new for old, new in pairs if old and new and old is not new}
    replay = Replay(g, checked=True, compares=False)
    if changes and edition > 1:
        old, new = next(iter(changes.items()))
        replay = Retyping(g, old, new)
        for name in signature.defaults:
            if (
                signature.inputs[name].dtype is old
                and old.is_float
                and following(old, new)
                and old.itemsize < 4
            ):
                raise retyping_refusal(f"the parameter {name!r} would be rounded to {old}")
    outputs = replay.outputs(template, list(arguments.values()))
    # A constant of the old float type would widen a result, which should follow the inputs.
    follows = {old: new for old, new in changes.items() if old.is_float and new.is_float}
    for name, declared in signature.outputs.items():
        if declared.dtype in follows and outputs[name].type.dtype is not None:
            outputs[name] = g.coerce(outputs[name], follows[declared.dtype])
    function = g.finish(source.symbol, outputs)
    function.location = source.location
    return function
