"""`if` and `while`. What their blocks write in place to the values around them passes through as a result."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from opc.dialect.ops.control import decided
from opc.dialect.value import Value
from opc.errors import ParseError
from opc.frontends.mapping import OpNode, regions
from opc.frontends.mapping.regions import Item, ItemLoop, Items
from opc.frontends.paddle.memory import VIEWS, SharedMemory, shared_operand
from opc.frontends.paddle.program import Operation, PaddleBlock, with_nested
from opc.shapes import logic
from opc.shapes.dims import Size

Run = Callable[[Sequence[Operation]], None]


def _written(operation: Operation) -> list[int]:
    """The values from outside that the blocks of an op write to."""
    inner = [each for block in operation.blocks for each in with_nested(block.operations)]
    own = {id for each in (operation, *inner) for block in each.blocks for id in block.arguments}
    bases: dict[int, int] = {}
    written: dict[int, None] = {}
    for each in inner:
        own.update(result.id for result in each.results)
        if each.results and (target := shared_operand(each.name, each.operands)):
            base = bases[each.results[0].id] = bases.get(target, target)
            written.update({} if each.name in VIEWS or base in own else {base: None})
    return list(written)


def _yielded(block: PaddleBlock, count: int) -> list[int]:
    is_ended = bool(block.operations) and block.operations[-1].name == "cf.yield"
    ids = block.operations[-1].operands if is_ended else []
    if len(ids) != count:
        raise ParseError(f"a block of it gives {len(ids)} values, not {count}")
    return ids


def _items(values: Sequence[Any]) -> list[Item]:
    if any(value is None or isinstance(value, list) for value in values):
        raise ParseError("a value that enters or leaves a block of it is no tensor or array")
    return list(values)


def _predicate(node: OpNode, x: Any) -> Value:
    if not isinstance(x, Value):
        raise ParseError("its condition is no tensor")
    if x.type.shape is not None:
        node.require(logic.equal(x.size, 1), "scalar", f"the condition needs one element, but is {x}")
    return node.g.reshape(x, ())


class ControlFlow:
    """`run` translates ops, with the values in `memory`. `used` are the values that some op reads."""

    def __init__(self, node: OpNode, memory: SharedMemory, run: Run, used: Collection[int]) -> None:
        self._node, self._memory, self._run, self._used = node, memory, run, used

    def _block(self, block: PaddleBlock, given: dict[int, Item], wanted: Sequence[int]) -> list[Item]:
        with self._memory.restored():
            for id, item in given.items():
                self._memory.write(id, item)
            self._run([each for each in block.operations if each.name != "cf.yield"])
            return _items([self._memory[id] for id in wanted])

    def branch(self, operation: Operation) -> list[Any]:
        if len(operation.blocks) != 2 or len(operation.operands) != 1:
            raise ParseError("it needs a condition and two blocks")
        g, memory, written = self._node.g, self._memory, _written(operation)
        predicate = _predicate(self._node, memory[operation.operands[0]])
        # A variable that only one branch sets has a filler in the other, and nothing reads it.
        kept = [k for k, result in enumerate(operation.results) if result.id in self._used]

        def region(block: PaddleBlock) -> Callable[[], Any]:
            ids = _yielded(block, len(operation.results))
            return lambda: self._block(block, {}, [*written, *(ids[k] for k in kept)])

        if_true, if_false = map(region, operation.blocks)
        has_arrays = any(operation.results[k].type is None for k in kept)
        results: Items
        if (is_true := decided(g, predicate)) is not None:
            results = (if_true if is_true else if_false)()
        elif has_arrays or not all(isinstance(memory[id], Value) for id in written):
            results = regions.branch(g, predicate, if_true, if_false)
        else:
            results = g.cond(predicate, if_true, if_false, any_rank=True)
        for id, item in zip(written, results):
            memory.write(id, item)
        found = dict(zip(kept, results[len(written) :]))
        return [found.get(k) for k in range(len(operation.results))]

    def loop(self, operation: Operation) -> list[Any]:
        if len(operation.blocks) != 1 or len(operation.operands) != 1 + len(operation.blocks[0].arguments):
            raise ParseError("it needs a condition, and one block that takes its other operands")
        (block,), memory, written = operation.blocks, self._memory, _written(operation)
        again, *ids = _yielded(block, len(operation.operands))

        def body(step: Size, goes: Value, *carries: Item) -> Items:
            given = dict(zip([*written, *block.arguments], carries))
            condition, *results = self._block(block, given, [again, *written, *ids])
            return [_predicate(self._node, condition), *results]

        first = _items([memory[id] for id in (*written, *operation.operands[1:])])
        goes = _predicate(self._node, memory[operation.operands[0]])
        _, *results = ItemLoop(self._node.g, [goes, *first], lambda step, goes, *_: [goes], body).build()
        for id, item in zip(written, results):
            memory.write(id, item)
        return results[len(written) :]
