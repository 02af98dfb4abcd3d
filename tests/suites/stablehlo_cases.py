"""The tests in a folder of openxla/stablehlo. A case is a function without arguments that has `check` ops.

They are taken out, and the function returns both sides of each instead. Floats that need only be close may
differ by 1e-4, or by 2e-2 in 16 bits.
"""

import re
from functools import partial

import numpy as np

import opc
from tests.suites.verdicts import verdict

_TYPE = r"tensor<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>"
_FUNCTION = re.compile(r"^( *)func\.func (?:public )?@(\w+)\(\)[^\n]*\{ *\n(.*?)^\1\}", re.M | re.S)
_CHECK = re.compile(
    r"(?:stablehlo\.custom_call @)?check\.(expect_(?:almost_eq|eq|close))(?:_const)?[ (](%[\w#]+),\s*"
    rf"(%[\w#]+|dense<[^>]*>)([^:]*):\s*\(?({_TYPE})([^\n]*)"
)
_RETURN = re.compile(r"^ *(?:func\.|stablehlo\.|\"func\.)?return\b[^\n]*\s*\Z", re.M)


def _main(body):
    """The function that returns what `body` checks, and the tolerance of each check."""
    values, types, tolerances = [], [], []

    def take_out(check):
        kind, actual, expected, before, type, after = check.groups()
        name = expected if expected.startswith("%") else f"%expected_{len(values)}"
        given = re.search(r"tolerance = ([\d.e-]+)", before + after)
        values.extend([actual, name])
        types.extend([type, type])
        tolerances.append(0 if kind == "expect_eq" else float(given[1]) if given else 1e-4)
        return "" if name == expected else f"{name} = stablehlo.constant {expected} : {type}"

    body, signature = _RETURN.sub("", _CHECK.sub(take_out, body)), ", ".join(types)
    end = f"func.return {', '.join(values)} : {signature}"
    return f"func.func @main() -> ({signature}) {{\n{body}{end}\n}}", tolerances


def _compare(tolerances, results):
    for got, want, tolerance in zip(results[::2], results[1::2], tolerances, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), f"{got.dtype}{got.shape} is the wrong type"
        if got.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
            continue
        slack = tolerance and max(tolerance, 2e-2 * (got.itemsize == 2))
        wide = np.complex128 if got.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(got.astype(wide), want.astype(wide), slack, slack)


def _judge(text, tolerances, target):
    return verdict(lambda: opc.compile(opc.parse(text), target)(), partial(_compare, tolerances))


def _without_tests(text):
    return _FUNCTION.sub(lambda function: "" if "check." in function[0] else function[0], text)


def cases(folder):
    for path in (*sorted(folder.glob("*.mlir")), *sorted(folder.glob("chlo/*.mlir"))):
        for part, chunk in enumerate(path.read_text().split("// -----")):
            chunk = re.sub(r"^ *//.*\n", "", chunk, flags=re.M)
            for function in _FUNCTION.finditer(chunk):
                main, tolerances = _main(function[3])
                if tolerances:
                    before, after = map(_without_tests, (chunk[: function.start()], chunk[function.end() :]))
                    yield (
                        f"{path.stem}/{part}/{function[2]}",
                        partial(_judge, before + main + after, tolerances),
                    )
