"""Running StableHLO text through opc, and comparing with JAX itself."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

import opc
from opc.frontends import Rejected, stablehlo
from opc.passes.reference import run_reference

TARGET = os.environ.get("OPC_TEST_TARGET", "interp")
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 1e-11}


def read(text, file_name):
    found = stablehlo.read(text, file_name)
    if isinstance(found, Rejected):
        raise found.error
    return found


def runner(text, target=TARGET):
    """A function from the inputs to a tuple of results."""
    if target == "reference":
        function = read(text, "model.mlir").function
        return lambda *arrays: run_reference(function, dict(zip(function.signature.inputs, arrays)))
    compiled = opc.compile(opc.parse(text), target=target)
    return lambda *arrays: results if isinstance(results := compiled(*arrays), tuple) else (results,)


def sample(*shape, dtype="float32", seed=0):
    """Seeded values of both signs; integers span their whole type."""
    rng, dtype = np.random.default_rng([seed, *shape]), jnp.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if jnp.issubdtype(dtype, jnp.integer):
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    return np.asarray(rng.standard_normal(shape)).astype(dtype)


def assert_same(actual, expected, tolerance=None):
    assert len(actual) == len(expected)
    for position, (got, wanted) in enumerate(zip(actual, map(np.asarray, expected))):
        label = f"result {position}"
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), label
        if wanted.dtype.name not in TOLERANCES:
            np.testing.assert_array_equal(got, wanted, label)
            continue
        limit = TOLERANCES[wanted.dtype.name] if tolerance is None else tolerance
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        np.testing.assert_allclose(got, wanted, limit, limit, err_msg=label)
        if tolerance == 0:
            np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]), label)


def _needs_x64(arrays):
    return any(array.dtype.itemsize == 8 for array in arrays)


def lowered(function, *arrays):
    with jax.enable_x64(_needs_x64(arrays)):
        return jax.jit(function, keep_unused=True).lower(*arrays)


def expected(function, *arrays):
    with jax.enable_x64(_needs_x64(arrays)):
        return [np.asarray(leaf) for leaf in jax.tree.leaves(jax.jit(function)(*arrays))]


def generic_text(function, *arrays):
    return lowered(function, *arrays).compiler_ir().operation.get_asm(print_generic_op_form=True)


def exported_text(function, *arrays, shapes=None, constraints=(), **options):
    with jax.enable_x64(_needs_x64(jax.tree.leaves(arrays))):
        specs = export.symbolic_args_specs(arrays, shapes, constraints=constraints) if shapes else arrays
        return export.export(jax.jit(function, keep_unused=True), **options)(*specs).mlir_module()


FORMS = {
    "pretty": lambda function, *arrays: lowered(function, *arrays).as_text(),
    "debug": lambda function, *arrays: lowered(function, *arrays).as_text(debug_info=True),
    "generic": generic_text,
    "exported": exported_text,
}


def check(function, *arrays, tolerance=None, form=None, target=TARGET):
    text = FORMS[form or os.environ.get("OPC_TEST_FORM", "pretty")](function, *arrays)
    assert_same(runner(text, target)(*arrays), expected(function, *arrays), tolerance)
