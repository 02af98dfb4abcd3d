"""Printing a host program as the bodies of the library's functions."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from xdsl.ir import Operation, SSAValue

from opc.dialect import host
from opc.dialect.function import returned
from opc.dialect.host import HostAllocOp, LaunchOp, allocation_of
from opc.dialect.loop import dtype_of, symbols_of
from opc.dialect.operation import value_of
from opc.lowering.hoist import byte_count, symbols_in
from opc.lowering.program import Program
from opc.runtime.cache import digest
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.targets import cxx
from opc.targets.cpu.kernel import kernel_function

_TOO_LARGE = "a tensor would have more than 2^56 elements"


class HostPrinter:
    """`read_sizes` must be printed first. With `timers`, each launch adds its nanoseconds to that array."""

    def __init__(self, program: Program, timers: str | None) -> None:
        self.program, self.signature, self.timers = program, program.signature, timers
        self._sizes_of = {name: symbols_of(kernel) for name, kernel in program.kernels.items()}
        allocs = (op for op in program.body if isinstance(op, HostAllocOp) and not op.on_heap)
        self._shapes = list(dict.fromkeys(value_of(op.buffer).shape for op in allocs))
        self.symbols = {
            name: f"s{k}_{cxx.identifier(name)}".rstrip("_") for k, name in enumerate(self._needed())
        }
        self.fields = list(self.symbols.values())
        self._positions = {name: number for number, name in enumerate(self.signature.inputs)}
        self._names: dict[object, str] = {name: f"sizes.{field}" for name, field in self.symbols.items()}
        for source, _ in self.signature.axes():
            self._names[str(source)] = f"inputs[{self._positions[source.input]}].shape[{source.position}]"
        starts = (state.initial for state in program.updates.state.values() if state.initial)
        self.weights = list(dict.fromkeys((*program.weights.values(), *starts)))
        # Kernels of different types can still be the same code, once their loops are merged.
        self.texts = {name: kernel_function(kernel, self.symbols) for name, kernel in program.kernels.items()}
        self.functions = {text: name for name, text in reversed(self.texts.items())}
        self.kept = [x for launch in program.launches if launch.is_setup for x in launch.outputs]
        self.draws = [op for op in program.steps if isinstance(op, host.HostDrawOp)]
        numbers = {weight: number for number, weight in enumerate(self.weights)}
        self._memory = {x: f"model->weights[{numbers[weight]}]" for x, weight in program.weights.items()}
        self._memory |= {x: f"model->kept[{number}]" for number, x in enumerate(self.kept)}
        self._memory |= {result: self._memory[x] for result, x in program.allocated.items()}
        for number, alloc in enumerate(map(allocation_of, program.outputs)):
            if alloc and not alloc.on_heap:
                self._memory[alloc.buffer] = f"outputs[{number}].data"
        self._inputs = {x: self._input(name) for name, x in zip(self.signature.inputs, program.inputs)}
        self._required = {n: t for n, t in self.signature.inputs.items() if n not in self.signature.scalars}
        self._locals = itertools.count()

    def _needed(self) -> list[str]:
        """The symbols. The elements of an input count only if something reads them as sizes."""
        sizes = [guard.condition for guard in self.signature.guards]
        defined: list[str] = []
        for op in self.program.steps:
            defined += getattr(op, "defines", ())
            sizes += (size for x in op.results for size in value_of(x).shape)
            sizes += (
                op.values
                if isinstance(op, host.SetSizesOp)
                else op.limit
                if isinstance(op, host.HostWhileOp)
                else ()
            )
            sizes += [op.condition] if isinstance(op, host.HostGuardOp) else []
        used, definitions = (
            symbols_in(*set(sizes)).union(*self._sizes_of.values()),
            self.signature.definitions,
        )
        read = (name for name, (source, _) in definitions.items() if name in used or not source.is_element)
        return list(dict.fromkeys((*read, *defined)))

    def is_sized(self, output: SSAValue) -> bool:
        """Whether data decides its size."""
        return not self._is_known(*value_of(output).shape)

    def _is_known(self, *sizes: Size) -> bool:
        return symbols_in(*sizes) <= self.signature.definitions.keys()

    def _size(self, size: Size) -> str:
        return cxx.size(size, self._names, checked=True)

    def _shape(self, shape: Shape) -> str:
        return f"{{{', '.join(map(self._size, shape))}}}"

    def _input(self, name: str) -> str:
        number, dtype = self._positions[name], self.signature.inputs[name].dtype
        assert dtype is not None
        data = f"static_cast<const {cxx.storage(dtype)}*>(inputs[{number}].data)"
        return (
            f"(inputs[{number}].data ? {data} : &default{number})" if name in self.signature.scalars else data
        )

    def _pointer(self, x: SSAValue) -> str:
        if x in self._inputs:
            return self._inputs[x]
        alloc = allocation_of(x)
        if not (memory := self._memory.get(alloc.buffer if alloc else x)):
            assert alloc is not None
            memory = f"heap[{alloc.slot}].data" if alloc.on_heap else f"workspace.memory + slot{alloc.slot}"
        return (
            f"reinterpret_cast<{'const ' * (x in self.program.weights)}{cxx.storage(dtype_of(x))}*>({memory})"
        )

    def _defaults(self) -> Iterable[str]:
        for name, default in self.signature.scalars.items():
            dtype = dtype_of(self.program.inputs[self._positions[name]])
            declaration = f"const {cxx.storage(dtype)} default{self._positions[name]}"
            yield f"[[maybe_unused]] {declaration} = {cxx.literal(default, dtype)};"

    def read_sizes(self) -> Iterable[str]:
        yield from self._defaults()
        for name, type in self._required.items():
            test = f"!opc::is_valid(inputs[{self._positions[name]}], {type.rank})"
            yield _refuse(test, f"input {name!r} must be {type}")
        # Fixed sizes come first, since they say how many elements there are to read.
        fixed = dict.fromkeys(
            g for g in self.signature.guards if symbols_in(g.condition).isdisjoint(self.symbols)
        )
        yield from map(self._guard, fixed)
        for name, (source, size) in self.signature.definitions.items():
            if name not in self.symbols:
                continue
            if source.is_element and source.input not in self.signature.scalars:
                yield _refuse(
                    f"!inputs[{self._positions[source.input]}].data", f"input {source.input!r} has no data"
                )
            value = (
                f"{self._input(source.input)}[{source.position}]" if source.is_element else self._size(size)
            )
            yield f"sizes.{self.symbols[name]} = {value};"
        guards = [
            g for g in (*self.signature.guards, *self.program.guards) if g not in fixed and g.condition != 1
        ]
        for atom in self._unnamed([*(g.condition for g in guards), *itertools.chain(*self._shapes)]):
            self.fields.append(field := f"derived{len(self.fields)}")
            yield f"sizes.{field} = {self._size(atom.dim)};"
            self._names[atom] = f"sizes.{field}"
        yield from map(self._guard, guards)
        for shape in self._shapes:
            if any(isinstance(size, dims.Dim) for size in shape):
                yield _refuse(f"opc::is_too_large({self._shape(shape)})", _TOO_LARGE)

    def _unnamed(self, sizes: Iterable[Size]) -> Iterator[dims.Apply]:
        """Each size that is a function of others. Spelled out at every use, they take g++ minutes."""
        for atom in (atom for size in sizes for monomial, _ in dims.terms(size) for atom in monomial):
            if isinstance(atom, dims.Apply) and atom not in self._names:
                yield from self._unnamed(atom.args)
                if logic.truth(atom.dim) != atom.dim:
                    yield atom

    def _guard(self, guard: logic.Guard, status: str = "BAD_ARGUMENT") -> str:
        message = f"{guard.op}: {guard.message}" if guard.op else guard.message
        return _refuse(f"!{self._size(guard.condition)}", message, status)

    def infer(self) -> Iterable[str]:
        for number, (name, output) in enumerate(
            zip(self.signature.outputs, map(value_of, self.program.outputs))
        ):
            tensor = f"outputs[{number}]"
            wrong = f"{tensor}.rank != {output.rank}{f' || !{tensor}.shape' * bool(output.rank)}"
            yield _refuse(wrong, f"output {name!r} needs rank {output.rank}, and room for as many sizes")
            if output.rank:
                shape = tuple(size if self._is_known(size) else -1 for size in output.shape)
                yield f"opc::set_shape({tensor}, {self._shape(shape)});"

    def set_up(self) -> Iterable[str]:
        """A result's key is a digest of how it is computed, by which models in one process can share it."""
        numbers = itertools.count()
        keys = {value: weight.name for value, weight in self.program.weights.items()}
        launches = [op for op in self.program.setup if isinstance(op, LaunchOp)]
        last_reads = self._last_reads(launches)
        for op in launches:
            recipe = digest(repr((self.texts[op.kernel], [keys[x] for x in op.inputs])).encode())
            yield "is_filled = true;"
            for position, buffer in enumerate(op.outputs):
                keys[buffer] = key = f"{recipe}.{position}.{byte_count(buffer)}"
                arguments = f'model->kept[{next(numbers)}], "{key}", {byte_count(buffer)}'
                yield f"if (!opc::keep(host, {arguments}, is_filled)) return opc::out_of_memory;"
            yield f"if (!is_filled) {{ {self._launch(op)} }}"
            for number in last_reads[op]:
                yield f"if (host.drop) host.drop(weights[{number}].name);"

    def _last_reads(self, setup: list[LaunchOp]) -> defaultdict[LaunchOp, list[int]]:
        """For each launch of the setup, the weights that nothing needs after it."""
        program, found = self.program, defaultdict(list)
        last = {program.weights[x]: op for op in setup for x in op.inputs if x in program.weights}
        uses = ((weight, use.operation) for x, weight in program.weights.items() for use in x.uses)
        needed = {weight for weight, op in uses if not (isinstance(op, LaunchOp) and op.is_setup)}
        needed.update(state.initial for state in program.updates.state.values())
        for number, weight in enumerate(self.weights):
            if weight in last and weight not in needed and not weight.is_inline:
                found[last[weight]].append(number)
        return found

    def run(self) -> Iterable[str]:
        program, outputs = self.program, list(enumerate(zip(self.signature.outputs, self.program.outputs)))
        yield from self._defaults()
        for name in self._required:
            yield _refuse(f"!opc::has_data(inputs[{self._positions[name]}])", f"input {name!r} has no data")
        for number, (name, output) in (
            (k, (name, value_of(x))) for k, (name, x) in outputs if not self.is_sized(x)
        ):
            tests = [f"is_valid(outputs[{number}], {output.rank})", f"has_data(outputs[{number}])"]
            tests += [f"has_shape(outputs[{number}], {self._shape(output.shape)})"] * bool(output.rank)
            message = f"output {name!r} needs data, and the inferred shape"
            yield _refuse(" || ".join(f"!opc::{test}" for test in tests), message)
        if program.slot_sizes:
            yield "const i64 slot0 = 0;"
            for slot, size in enumerate(program.slot_sizes):
                yield f"const i64 slot{slot + 1} = opc::checked_add(slot{slot}, {self._size(size)});"
            yield f"const opc::Workspace workspace(*model->host.workspace, slot{len(program.slot_sizes)});"
            yield "if (!workspace.memory) return opc::out_of_memory;"
        if slots := [int(op.slot) for op in program.steps if isinstance(op, HostAllocOp) and op.on_heap]:
            yield f"opc::Heap heap[{max(slots) + 1}];"
        checked = {guard.condition for guard in program.guards}
        yield from self._block(op for op in program.body if getattr(op, "condition", None) not in checked)
        for number, x in ((number, x) for number, (_, x) in outputs if self.is_sized(x)):
            yield f"opc::set_shape(outputs[{number}], {self._shape(value_of(x).shape)});"
            yield f"outputs[{number}].data = {_heap(x)}.take();"

    def _block(self, ops: Iterable[Operation]) -> Iterator[str]:
        """The workspace is laid out already, and the heap keeps its memory, so a free takes no code."""
        outer = self._names
        self._names = dict(outer)
        for op in ops:
            if isinstance(op, LaunchOp):
                yield self._launch(op)
            elif isinstance(op, host.HostIfOp | host.HostWhileOp):
                yield from self._control(op)
            else:
                yield from self._memory_step(op)
                yield from self._size_step(op)
        self._names = outer

    def _nested(self, ops: Iterable[Operation]) -> Iterator[str]:
        return (f"  {line}" for line in self._block(ops))

    def _named(self, *sizes: Size) -> Iterator[str]:
        for atom in self._unnamed(sizes):
            yield f"const i64 {(name := f'local{next(self._locals)}')} = {self._size(atom.dim)};"
            self._names[atom] = name

    def _memory_step(self, op: Operation) -> Iterator[str]:
        if isinstance(op, HostAllocOp | host.ReuseOp) and not isinstance(op, host.VariableOp):
            alloc, shape = allocation_of(op.buffer), value_of(op.buffer).shape
            old = byte_count(op.source) if isinstance(op, host.ReuseOp) else None
            if alloc and alloc.on_heap and old != byte_count(op.buffer):
                yield from self._named(*shape)
                if any(isinstance(size, dims.Dim) for size in shape):
                    yield f"if (opc::is_too_large({self._shape(shape)})) return opc::out_of_memory;"
                request = "reserve(" if old is None else f"grow({self._size(old)}, "
                request += self._size(byte_count(op.buffer))
                yield f"if (!{_heap(op.buffer)}.{request})) return opc::out_of_memory;"
        elif isinstance(op, host.MoveOp):
            yield f"{_heap(op.target)}.swap({_heap(op.source)});"
        elif isinstance(op, host.CopyOp):
            count = self._size(byte_count(op.source))
            if isinstance(op.target.owner, host.VariableOp):
                yield f"if (!{_heap(op.target)}.reserve({count})) return opc::out_of_memory;"
            yield f"opc::copy({self._pointer(op.target)}, {self._pointer(op.source)}, {count});"

    def _size_step(self, op: Operation) -> Iterator[str]:
        match op:
            case host.HostGuardOp():
                yield from self._named(op.condition)
                yield self._guard(op.guard, "BAD_SIZE")
            case host.HostSizeOp():
                yield _FAILED
                yield f"{self._names[op.symbol]} = *{self._pointer(op.buffer)};"
            case host.HostDrawOp():
                stream = "model->host.random[0], model->host.random + 1"
                if op.seed:
                    stream = f"{op.seed[0] % 2**64}u, model->draws + {self.draws.index(op)}"
                yield f"{self._names[op.symbol]} = opc::draw({stream});"
            case host.SetSizesOp():
                sets = " ".join(f"{self._names[name]} = next[{k}];" for k, name in enumerate(op.symbols))
                yield f"{{ const i64 next[] = {self._shape(op.values)}; {sets} }}"

    def _control(self, op: host.HostIfOp | host.HostWhileOp) -> Iterator[str]:
        """A kernel that has failed may have left its results unwritten, so nothing is decided by them."""
        if isinstance(op, host.HostIfOp):
            yield _FAILED
            yield f"if (*{self._pointer(op.predicate)}) {{"
            yield from self._nested(op.first.block.ops)
            yield "} else {"
        else:
            counter = self._names[op.counter]
            yield from self._named(*op.limit)
            test = "".join(f"{counter} < {self._size(limit)}" for limit in op.limit)
            yield f"for ({counter} = 0; {test}; ++{counter}) {{"
            yield from self._nested(op.first.block.ops)
            yield "  if (!opc::goes_on(call)) return call.error;"
            yield f"  if (!*{self._pointer(returned(op.first.block)[0])}) break;"
        yield from self._nested(op.second.block.ops)
        yield "}"

    def _launch(self, op: LaunchOp) -> str:
        sizes = (self._names[name] for name in self._sizes_of[op.kernel])
        arguments = ", ".join(["&call", *sizes, *map(self._pointer, op.operands)])
        call = f"{self.functions[self.texts[op.kernel]]}({arguments});"
        call = call if op.when == 1 else f"if ({self._size(op.when)}) {call}"
        if not self.timers:
            return call
        entry = f"{self.timers}[{self.program.launches.index(op)}]"
        return f"{entry} -= opc::now(); {call} {entry} += opc::now();"


_FAILED = "if (call.error) return call.error;"


def _heap(buffer: SSAValue) -> str:
    alloc = allocation_of(buffer)
    assert alloc is not None and alloc.on_heap
    return f"heap[{alloc.slot}]"


def _refuse(condition: str, message: str, status: str = "BAD_ARGUMENT") -> str:
    return f"if ({condition}) return OPC_FAILURE({status}, {cxx.string(message)});"
