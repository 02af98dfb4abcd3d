"""Seeded random programs of nested branches and loops, with updates and sizes that depend on data.

A program is Python source on vectors of i64, so results are exact. It runs on NumPy with Python's own `if`
and `while`, and through opc. Names that start with `f` have the input's length, `v` any length, and `s` are
scalars.
"""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.api.module import model_of
from opc.passes.reference import run_reference
from opc.targets import pipeline
from opc.targets.cpp.target import Cpp
from opc.tracing.eager import call_op

LENGTHS = (3, 11)
OPS = {
    *("cond", "while_loop", "scan", "read_size", "nonzero", "compress", "donate", "keep", "write_back"),
    *(
        "dynamic_update_slice",
        "overwrite",
        "append",
        "draw",
        "random_bits",
        "random_uniform",
        "random_normal",
    ),
}
EXPRESSIONS = {
    "f": [
        "({f} + {f}) % 101",
        "({f} * 3 - {s}) % 101",
        "xp.flip({f})",
        "xp.cumulative_sum({f}) % 101",
        "put({f}, {s} % {f}.shape[0], {s})",
        "put({f}, slice(1, 3), {f}[:2])",
        "put({f}, {f} % 2 == 0, {s})",
        "o.dynamic_update_slice({f}, {f}[1:3], [{s} % 13 - 1])",
        "o.overwrite({f}, {f}[-1:], 0, 1)",
        "{f} + o.below_one({f}.shape)",
    ],
    "v": [
        "{f}[{f} % 3 == 0]",
        "xp.concat([{v}, {f}[:1]])",
        "o.append({v}, {f}[1:])",
        "xp.arange({s} % 5)",
        "{v}[1:] + {s}",
        "{f}[: {s} % 7]",
        "o.nonzero({v} % 2)[:, 0]",
        "o.compress({f}, {f} > {s})",
        "xp.asarray({f}, copy=True)",
    ],
    "s": ["xp.sum({f}) % 101", "xp.sum({v}) % 101", "{f}[{s} % {f}.shape[0]]", "({s} + {s} + 1) % 101"],
}


class _Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.count = random.Random(seed), [], 0

    def name(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def pick(self, scope, kind):
        own = [name for name in scope if name[0] == kind]
        return self.rng.choice([*own, *own[-2:] * 2])

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def function(self, depth, scope, parameters, kinds, form="({})"):
        """Defines one whose results are any names that it can see, so they may repeat or be swapped."""
        name = self.name("g")
        self.line(depth, f"def {name}({parameters[0]}):")
        self.lines += ["    " * (depth + 1) + line for line in parameters[1:]]
        scope = self.block(depth + 1, scope, self.rng.randint(0, 4))
        self.line(depth + 1, f"return {form.format(*(self.listed(scope, part) for part in kinds))}")
        return name

    def listed(self, scope, kinds):
        return "".join(f"{self.pick(scope, kind)}, " for kind in kinds)

    def block(self, depth, scope, length):
        scope = list(scope)
        for _ in range(length):
            is_control = depth < 4 and self.rng.random() < 0.45 / depth
            scope += (self.control if is_control else self.expression)(depth, scope)
        return scope

    def expression(self, depth, scope):
        kind = self.rng.choice("ffvs")
        text = self.rng.choice(EXPRESSIONS[kind])
        for part in "fvs":
            while f"{{{part}}}" in text:
                text = text.replace(f"{{{part}}}", self.pick(scope, part), 1)
        self.line(depth, f"{(name := self.name(kind))} = {text}")
        return [name]

    def control(self, depth, scope):
        kinds = self.rng.choices("ffvs", k=self.rng.randint(1, 3))
        own, results = ([self.name(kind) for kind in kinds] for _ in range(2))
        inner, carries, given = [*scope, *own], ", ".join(own) + ",", self.listed(scope, kinds)
        targets, choice = ", ".join(results) + ",", self.rng.randrange(3)
        if choice == 0:
            branches = ", ".join(self.function(depth, inner, [carries], [kinds]) for _ in range(2))
            self.line(depth, f"{targets} = o.cond({self.pick(scope, 's')} % 2 == 0, {branches}, {given})")
        elif choice == 1:
            body = self.function(depth, inner, ["c", f"{carries} = c[1]"], [kinds], "c[0] + 1, ({})")
            test = f"lambda c: c[0] < {self.pick(scope, 's')} % 4"
            self.line(depth, f"{targets} = o.while_loop({test}, {body}, (0, ({given})))[1]")
        else:
            row, stack = self.name("s"), self.name("f")
            step = self.function(
                depth, [*inner, row], [f"c, {row}", f"{carries} = c"], [kinds, "s"], "({}), ({})"
            )
            rows = f"{self.pick(scope, 'f')}, reverse={self.rng.random() < 0.5}"
            self.line(depth, f"({targets}), ({stack},) = o.scan({step}, ({given}), {rows})")
            results.append(stack)
        return results


def source(seed):
    writer = _Writer(seed)
    scope = writer.block(1, ["f_a", "f_b", "v_a", "s_a"], 6)
    return "\n".join(
        ["def program(f_a, f_b, v_a, s_a):", *writer.lines, f"    return {', '.join(scope[4:][-5:])},"]
    )


def _while_loop(condition, body, carry):
    while condition(carry):
        carry = body(carry)
    return carry


def _scan(step, carry, xs, reverse):
    ys = np.zeros_like(xs)
    for k in range(len(xs))[:: -1 if reverse else 1]:
        carry, (ys[k],) = step(carry, xs[k])
    return carry, (ys,)


def _placed(x, part, start):
    return np.concatenate([x[:start], part, x[start + len(part) :]])


_IN_PYTHON = SimpleNamespace(
    cond=lambda predicate, if_true, if_false, *operands: (if_true if predicate else if_false)(*operands),
    while_loop=_while_loop,
    scan=_scan,
    dynamic_update_slice=lambda x, part, starts: _placed(x, part, np.clip(starts[0], 0, len(x) - len(part))),
    overwrite=lambda x, part, axis, start: _placed(x, part, start),
    append=np.append,
    nonzero=np.argwhere,
    compress=lambda x, condition: np.compress(condition, x),
    below_one=lambda shape: 0,
)


def _below_one(shape):
    drawn = call_op("random_uniform", shape) * xp.astype(
        xp.isfinite(call_op("random_normal", shape)), xp.float32
    )
    bits = call_op("random_bits", shape)
    return xp.astype(drawn, xp.int64) + xp.astype(bits ^ xp.flip(xp.flip(bits)), xp.int64)


_ON_OPC = SimpleNamespace(
    **{name: lambda *args, name=name: call_op(name, *args) for name in vars(_IN_PYTHON)}
    | {"cond": opc.cond, "while_loop": opc.while_loop, "scan": opc.scan, "below_one": _below_one}
)


def function_of(text, array_module, ops):
    def put(x, key, value):
        x = array_module.asarray(x, copy=True)
        x[key] = value
        return x

    exec(text, scope := {"xp": array_module, "o": ops, "put": put})
    return scope["program"]


def module_of(seeds):
    """Several programs as one, since each native build has a fixed cost. An odd one donates two inputs."""

    def all_of_them(*inputs):
        results = []
        for k, seed in enumerate(seeds):
            own = inputs[4 * k : 4 * k + 4]
            for x in own[: 2 * (seed % 2)]:
                call_op("donate", x)
            results += function_of(source(seed), xp, _ON_OPC)(*own)
        return results

    return opc.trace(all_of_them, *["i64[n]", "i64[n]", "i64[m]", "i64[]"] * len(seeds))


def _inputs(seed, length):
    rng = np.random.default_rng([seed, length])
    return [rng.integers(0, 101, shape) for shape in (length, length, length - 3, ())]


def _verified(module):
    assert str(opc.parse(str(module))) == str(module)
    ir = model_of(module).ir()
    for step in pipeline.passes(Cpp("x86-64-v3")):
        pipeline.run([step], ir).verify()
    assert str(opc.parse(str(ir))._ir) == str(ir)
    return lambda *inputs: run_reference(module._function, dict(zip(module.inputs, inputs)))


def failures(seeds, target):
    """The target `reference` also checks the text, and the IR after each pass."""
    module = module_of(seeds)
    run = _verified(module) if target == "reference" else opc.compile(module, target)
    for length in LENGTHS:
        results = iter(run(*(x for seed in seeds for x in _inputs(seed, length))))
        for seed in seeds:
            expected = function_of(source(seed), np, _IN_PYTHON)(*_inputs(seed, length))
            if not all([np.array_equal(next(results), wanted) for wanted in expected]):  # noqa: C419
                yield f"# seed {seed} on {target}, at length {length}\n{source(seed)}"


def session_failures(seed, target):
    """The program's state goes through a session, and a call that fails after it leaves no trace."""
    writer = _Writer(seed)
    scope = writer.block(1, ["f_a", "f_b", "v_a", "s_a"], 4)
    results = f"    return {writer.listed(scope, 'ffv')}"
    text = "\n".join(["def program(f_a, f_b, v_a, s_a):", *writer.lines, results])

    def step(kept, written, growing, number, index):
        call_op("write_back", written, "out1")
        new = function_of(text, xp, _ON_OPC)(kept, written, growing, number)
        return *new, new[0][index]

    module = opc.trace(step, "i64[n]", "i64[n]", "i64[m]", "i64[]", "i64[]")
    first, written, growing, _ = _inputs(seed, LENGTHS[1])
    run = opc.compile(module, target, state={"kept": "out0", "growing": "out2"})
    session, expected = run.session(kept=first, growing=growing), (first, written.copy(), growing)
    for number in range(4):
        with pytest.raises(opc.VerifyError, match="out of range"):
            session(written.copy(), number + 50, 99)
        expected = function_of(text, np, _IN_PYTHON)(*expected, np.array(number))
        found = session(written, number, 0), session.state["kept"], written, session.state["growing"]
        if not all(map(np.array_equal, found, (expected[0][0], *expected))):
            yield f"# seed {seed} on {target}, in call {number} of a session\n{text}"


def run_seeds(seeds):
    reports = [*failures(seeds, "interp"), *failures(seeds, "cpp"), *failures(seeds[:2], "reference")]
    return reports + [report for seed in seeds[:2] for report in session_failures(seed, "cpp")]
