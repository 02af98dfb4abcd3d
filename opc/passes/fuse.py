"""Fusion: deciding which values are written to memory. Everything else is computed where it is read.

Ops are visited from last to first. Each knows every index at which a kernel reads it, and either joins
those kernels or starts one of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from xdsl.ir import Block, Operation, Region, SSAValue

from opc.dialect.function import FuncOp, FusionOp, ReturnOp, blocks_in, ops_in, returned
from opc.dialect.operation import GraphOp, new_operation, value_of
from opc.dialect.ops.contraction import Contract
from opc.dialect.ops.creation import Constant
from opc.dialect.ops.joining import Border, Concat
from opc.dialect.ops.reduction import Reduce
from opc.dialect.primitives import EXPENSIVE, Generator, Indirection, Map, Primitive, Reduction, Scan, View
from opc.dialect.routine import Routine
from opc.dialect.syntax import type_of
from opc.errors import UnsupportedError
from opc.passes.base import FunctionPass
from opc.passes.indices import IndexPool, indices_in, is_relabelling, loops_of
from opc.passes.kernel_reads import KernelPlan, KernelRead, are_disjoint
from opc.passes.upstream import MAX_SHARED, Upstream, upstream_of
from opc.shapes import dims, logic
from opc.shapes.dims import Shape

MAX_INDEX_TEXT = 1000
"""Each reshape of a transpose can multiply the length of an index."""
MAX_COPIES = 4
"""At how many different indices a cheap op may be computed. Views may have eight times as many."""
MAX_RECOMPUTED_COST = 6
MAX_PRECOMPUTED = 1 << 24
"""The most elements of a costly value that no input affects, for it to get a kernel of its own."""
FEW_RESULTS = 16
"""A reduction with fewer results cannot occupy the threads, so it does not absorb a long one."""
LONG = 1 << 16
LEAST_UNPACKED = 1 << 14
"""The bytes from which a weight is worth keeping narrow."""
_WHOLE = "sorting and updating work on whole tensors"
Cuts = Mapping[SSAValue, str]
"""Values that must be stored, each with the reason."""


def _loops_over_operand(op: Primitive) -> bool:
    return is_relabelling(op) or isinstance(op, Border)


def _bytes(value: SSAValue) -> dims.Size:
    return value_of(value).size * value_of(value).dtype.itemsize


def _reads_columns(op: Reduce) -> bool:
    last = max((axis for axis, size in enumerate(op.x.shape) if size != 1), default=0)
    return last not in op.reduced and dims.interval(dims.product(op.inner_extents()))[1] >= FEW_RESULTS


class _Fuser:
    """Fuses one block. What lies outside it, and what its branches and loops read, is in memory."""

    def __init__(self, block: Block, limits: Fuse, constants: set[SSAValue], cuts: Cuts | None) -> None:
        self.block, self.limits, self.constants = block, limits, constants
        self.outputs = set(returned(self.block))
        self.pool = IndexPool()
        self.primitives: dict[Operation, Primitive] = {}
        self.facts: dict[SSAValue, Upstream] = {}
        self.accesses: dict[SSAValue, dict[KernelRead, None]] = defaultdict(dict)
        self.depths: dict[SSAValue, int] = defaultdict(int)
        self.kernels: dict[Operation, KernelPlan] = {}
        self.order: dict[KernelPlan, int] = {}
        self.read_whole, self.joins_siblings = dict(cuts or {}), cuts is None
        for operation in self.block.ops:
            if isinstance(operation, GraphOp) and operation.results and not operation.regions:
                self._learn(operation)
            elif isinstance(operation, GraphOp):
                read = (x for inner in operation.walk() for x in inner.operands)
                reason = "a branch or a loop reads it" if operation.regions else "it is read as a size"
                self.read_whole.update(dict.fromkeys(read, reason))

    def _learn(self, operation: GraphOp) -> None:
        op = operation.resolved()
        if not isinstance(op, Primitive) or not op.is_known:
            raise UnsupportedError(f"{op} must be decomposed into primitives of known types first")
        facts = upstream_of(operation, op, self.facts, self.constants, self.limits.tiles)
        if facts.is_constant:
            self.constants.add(operation.results[0])
        if isinstance(op, Routine):
            self.read_whole.update(dict.fromkeys(operation.operands, _WHOLE))
        if isinstance(op, Border):
            fill = operation.operands[1]
            if not (isinstance(fill.owner, GraphOp) and issubclass(fill.owner.definition, Generator)):
                self.read_whole[fill] = "it fills a border"
        if not isinstance(op, Constant):
            self.primitives[operation], self.facts[operation.results[0]] = op, facts

    def decide(self) -> None:
        for operation, op in reversed(self.primitives.items()):
            value = operation.results[0]
            accesses = list(dict.fromkeys(access.hoisted() for access in self.accesses.pop(value, ())))
            if isinstance(op, Routine) or value in self.read_whole:
                accesses = self._start_kernel(operation, self.read_whole.get(value, _WHOLE))
            elif isinstance(op, Border):
                accesses = self._start_kernel(operation, "windows read it with its border")
            elif self._stays_narrow(operation, accesses):
                accesses = [replace(access, unpacks=True) for access in accesses]
            elif op.has_effect:
                accesses = self._start_kernel(operation, "it is an assertion")
            elif reason := "it is a result" if value in self.outputs else self._obstacle(operation, accesses):
                joined = (
                    self._store_in_reader(operation, accesses) if accesses else self._join_sibling(operation)
                )
                accesses = joined or self._start_kernel(operation, reason)
            for kernel in dict.fromkeys(access.kernel for access in accesses):
                kernel.members.append(operation)
                if isinstance(op, Reduction):
                    kernel.reductions.append(op)
            for access in accesses:
                if (
                    not access.reducing
                    and self._is_hoisted(operation, access)
                    and not isinstance(op, View | Generator)
                ):
                    access.kernel.outer.add(access.parallel)
                self._read_operands(operation, access)

    def _stays_narrow(self, operation: Operation, accesses: Sequence[KernelRead]) -> bool:
        """Whether storing the value would swell a weight that its readers can unpack."""
        op, value = self.primitives[operation], operation.results[0]
        facts = self.facts[value]
        if not (self.limits.tiles and facts.is_constant and isinstance(op, Map | Indirection | Concat)):
            return False
        if facts.reduces or value in self.outputs or not 0 < len(accesses) <= MAX_COPIES:
            return False
        if self.depths[value] > self.limits.max_depth:
            return False
        if all(access.unpacks for access in accesses):
            return True
        narrow, wide = int(dims.total(map(_bytes, facts.weights))), int(_bytes(value))
        return max(1.5 * narrow, LEAST_UNPACKED) <= wide <= 16 * narrow and all(
            map(self._can_unpack, accesses)
        )

    def _can_unpack(self, access: KernelRead) -> bool:
        if access.is_scattered or not (access.is_factor and access.site):
            return access.is_scattered
        # A depthwise convolution has no panels to unpack.
        product = self.primitives[access.site]
        return isinstance(product, Contract) and not product.is_depthwise

    def _is_hoisted(self, operation: Operation, access: KernelRead) -> bool:
        """Whether the loops that the access depends on will be the outermost."""
        kernel, loops = access.kernel, access.parallel
        in_order = loops == frozenset(kernel.loops[: len(loops)])
        may_reorder = self.facts[operation.results[0]].reduces and loops <= set(kernel.loops)
        return (in_order or may_reorder) and kernel.can_hoist_to(loops)

    def _obstacle(self, operation: Operation, accesses: Sequence[KernelRead]) -> str | None:
        """Why the op cannot be computed where it is read, if it cannot."""
        op, value = self.primitives[operation], operation.results[0]
        facts = self.facts[value]
        copies = len({(access.kernel, access.index, access.condition) for access in accesses})
        if isinstance(op, Generator) or not accesses:
            return None
        if self.depths[value] > self.limits.max_depth or any(
            len(a.kernel.members) > self.limits.max_ops for a in accesses
        ):
            return "the kernel that reads it is at its limit of size"
        if any(len(str(access.index)) > MAX_INDEX_TEXT for access in accesses):
            return "its index has grown too long"
        most = 8 * MAX_COPIES if isinstance(op, View) else 1 if isinstance(op, Reduction) else MAX_COPIES
        if copies > most:
            return f"it is read in {copies} places"
        if isinstance(op, View):
            return None
        if isinstance(op, Scan):
            return "a running total is computed in order"
        if self.limits.precomputes and self._is_worth_precomputing(op, facts, accesses):
            return "it is costly and no input affects it"
        repeated = [
            a
            for a in accesses
            if not (a.is_once(op.out_shape) and (a.reducing or self._is_hoisted(operation, a)))
        ]
        if any(access.is_factor for access in repeated):
            return "a product reads each element many times"
        if any(access.is_scattered for access in repeated):
            return "it is read at indices that are data"
        if isinstance(op, Reduction):
            return (
                "it would be reduced again for each read"
                if repeated
                else self._nesting_obstacle(op, accesses)
            )
        if facts.epilogue_bytes == op.out_dtype.itemsize:
            if repeated or not are_disjoint(accesses, op.out_shape):
                return "it ends a product, and each element is read more than once"
            if any(a.condition != 1 or a.reducing or a.kernel.reductions for a in accesses):
                return "it ends a product, which the kernel that reads it cannot hold"
        is_cheap = facts.cost <= MAX_RECOMPUTED_COST or (
            not repeated and are_disjoint(accesses, op.out_shape)
        )
        return None if is_cheap else "it is costly, and each element is read more than once"

    def _is_worth_precomputing(self, op: Primitive, facts: Upstream, accesses: Sequence[KernelRead]) -> bool:
        if not facts.is_constant or all(access.kernel.is_constant for access in accesses):
            return False
        return (facts.cost >= EXPENSIVE or facts.reduces) and dims.product(op.out_shape) <= MAX_PRECOMPUTED

    def _nesting_obstacle(self, op: Reduction, accesses: Sequence[KernelRead]) -> str | None:
        access = accesses[0]
        if access.condition != 1:
            return "a concat or a pad reads it"
        others, is_nested = access.kernel.reductions, any(access.reducing for access in accesses)
        if (others or is_nested) and any(isinstance(found, Contract) for found in (op, *others)):
            return "a product is tiled, so it shares its kernel with no other reduction"
        if not is_nested:
            is_broadcast = not access.parallel.issuperset(access.kernel.loops)
            repeats = self.limits.tiles and isinstance(op, Contract) and is_broadcast
            return "a product is tiled, so it would be computed again for each read" if repeats else None
        if isinstance(op, Reduce) and _reads_columns(op):
            return "it reduces down columns, which is quickest with the rows in order"
        results = dims.interval(dims.product(loop.extent for loop in access.parallel))[1]
        if results < FEW_RESULTS and dims.interval(op.tensors[0].size)[1] >= LONG:
            return "the reduction that reads it has too few results to occupy the threads"
        return None if len(accesses) == 1 else "it would be reduced again for each read"

    def _store_in_reader(self, operation: Operation, accesses: Sequence[KernelRead]) -> list[KernelRead]:
        """Let the first kernel that reads the value compute it, and store it on the way for the others."""
        kernel = max((access.kernel for access in accesses), key=self.order.__getitem__)
        own = [access for access in accesses if access.kernel is kernel]
        index, shape = own[0].index, self.primitives[operation].out_shape
        loops = loops_of(index)
        covers = [loop.extent for loop in loops] == [size for size in shape if size != 1]
        # The kernel is skipped when it has no elements, so its other loops must never be empty.
        always_runs = all(dims.nonnegative(loop.extent - 1) for loop in kernel.loops if loop not in loops)
        if kernel.is_scan or not (
            covers and always_runs and len(set(loops) & set(kernel.loops)) == len(loops)
        ):
            return []
        if self.limits.tiles and len(loops) < len(kernel.loops) and self._may_be_tiled(kernel, operation):
            return []
        own = list(dict.fromkeys([*own, KernelRead(kernel, index, frozenset(loops))]))
        if len({(a.index, a.condition) for a in own}) > 1 or not self._is_hoisted(operation, own[-1]):
            return []
        if any(a.is_scattered for a in own) or self._obstacle(operation, own):
            return []
        kernel.stored.append(operation.results[0])
        return own

    def _may_be_tiled(self, kernel: KernelPlan, smaller: Operation) -> bool:
        """A product, or a stage of an attention, is tiled only if it has no smaller result."""
        has_product = any(self.facts[member.results[0]].epilogue_bytes for member in kernel.members)
        return has_product or not self.facts[smaller.results[0]].reduces

    def _join_sibling(self, operation: Operation) -> list[KernelRead]:
        """Let a result that nothing reads share the pass of one that has its shape and some of its data."""
        op, value = self.primitives[operation], operation.results[0]
        for root, kernel in islice(reversed(self.kernels.items()), MAX_SHARED if self.joins_siblings else 0):
            other = self.primitives[root]
            fits = (
                other.out_shape == op.out_shape
                and len(kernel.members) < self.limits.max_depth
                and not kernel.is_constant
            )
            is_plain = all(isinstance(found, Map | Reduce) for found in (op, other, *kernel.reductions))
            if fits and is_plain and set(self.facts[value].shared) & set(self.facts[root.results[0]].shared):
                kernel.stored.append(value)
                return [KernelRead(kernel, self.pool.over(op.out_shape), frozenset(kernel.loops))]
        return []

    def _start_kernel(self, operation: Operation, reason: str) -> list[KernelRead]:
        op, value = self.primitives[operation], operation.results[0]
        index = self.pool.over(op.tensors[0].shape if _loops_over_operand(op) else op.out_shape)
        loops = loops_of(index)
        kernel = KernelPlan(
            loops, self.facts[value].is_constant, isinstance(op, Scan), reason, stored=[value]
        )
        if isinstance(op, Scan):
            kernel.outer.add(frozenset(loops) - indices_in([index[op.scanned_axis]]))
        self.kernels[operation], self.order[kernel], self.depths[value] = kernel, len(self.order), 0
        return [KernelRead(kernel, index, frozenset(loops))]

    def _read_operands(self, operation: Operation, access: KernelRead) -> None:
        op = self.primitives[operation]
        for operand in operation.operands:
            self.depths[operand] = max(self.depths[operand], self.depths[operation.results[0]] + 1)
        if operation in self.kernels and _loops_over_operand(op):
            self.accesses[operation.operands[0]][access] = None
            for fill in operation.operands[1:]:
                self.accesses[fill][KernelRead(access.kernel, (), frozenset())] = None
            return
        if not access.reducing and not self._is_hoisted(operation, access) and not isinstance(op, View):
            access = replace(access, parallel=frozenset(access.kernel.loops) | access.parallel)
        if isinstance(op, Indirection):
            inner: Shape = tuple(self.pool.unique(extent).dim for extent in op.inner_extents())
        else:
            inner = self.pool.over(op.inner_extents(), access.free)
        if isinstance(op, Reduction):
            reducing = access.reducing + loops_of(inner)
            access = replace(access, reducing=reducing, site=operation, is_factor=len(op.tensors) > 1)
        for number, read in enumerate(op.reads(access.index, inner)):
            condition = logic.all_of(access.condition, read.condition)
            is_scattered = access.is_scattered or (isinstance(op, Indirection) and number == 0)
            if condition != 0 and read.value.ssa:
                found = replace(access, index=read.index, condition=condition, is_scattered=is_scattered)
                self.accesses[read.value.ssa][found] = None

    def rebuild(self) -> None:
        stored: dict[SSAValue, SSAValue] = {}
        for root, kernel in reversed(self.kernels.items()):
            body, local = Block(), {x: stored[x] for m in kernel.members for x in m.operands if x in stored}
            for member in reversed(kernel.members):
                unread = [x for x in member.operands if x not in local and x.owner in self.primitives]
                body.add_ops(self._placeholder(x, local) for x in unread)
                body.add_op(member.clone(local))
            body.add_op(ReturnOp.create(operands=[local[value] for value in kernel.stored]))
            fusion = FusionOp.make((), map(type_of, kernel.stored), Region(body), reason=kernel.reason)
            fusion.location = root.location
            self.block.insert_op_before(fusion, root)
            for value, result in zip(kernel.stored, fusion.results):
                stored[value], result.name_hint = result, value.name_hint
        for old, new in stored.items():
            old.replace_all_uses_with(new)
            if old in self.constants:
                self.constants.add(new)
        for operation in reversed(self.primitives):
            self.block.erase_op(operation)

    def _placeholder(self, value: SSAValue, local: dict[SSAValue, SSAValue]) -> Operation:
        """Stands for an operand that is never read: a part of a concat that a slice leaves out."""
        operation = new_operation("full", shape=type_of(value).shape, value=0, dtype=type_of(value).dtype)
        local[value] = operation.results[0]
        return operation


def _copy_borrowed_outputs(block: Block) -> None:
    """Every result needs a buffer of its own: not an input's, a constant's or another result's."""
    terminator, seen = block.last_op, set()
    assert terminator is not None
    for number, value in enumerate(list(terminator.operands)):
        if value in seen or not isinstance(value.owner, GraphOp) or value.owner.definition is Constant:
            copy = new_operation("reshape", x=value_of(value), shape=type_of(value).shape)
            block.insert_op_before(copy, terminator)
            terminator.operands[number] = copy.results[0]
        seen.add(value)


@dataclass(frozen=True)
class Fuse(FunctionPass):
    """Groups primitives into the fusions that become kernels, each of at most `max_ops` ops and `max_depth`
    in a row. `precomputes` is for targets that can run a kernel once, when the model is loaded, and `tiles`
    for those whose products read narrow weights and have epilogues."""

    name = "opc-fuse"
    precomputes: bool = True
    tiles: bool = False
    max_ops: int = 256
    max_depth: int = 64

    def cuts(self, function: FuncOp) -> Cuts | None:
        """For a target that must keep some ops apart. Unrelated results then share no kernel either."""
        return None

    def run(self, function: FuncOp) -> None:
        if any(isinstance(op, FusionOp) for op in ops_in(function.block)):
            return
        _copy_borrowed_outputs(function.block)
        constants, cuts = set[SSAValue](), self.cuts(function)
        for block in list(blocks_in(function.block)):
            fuser = _Fuser(block, self, constants, cuts)
            fuser.decide()
            fuser.rebuild()
