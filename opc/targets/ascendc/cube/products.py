"""Taking a product out of a kernel, as a kernel for the Cube. Its epilogue stays with the vector cores."""

from __future__ import annotations

from dataclasses import dataclass

from opc.dialect import loop as ir
from opc.lowering.nodes import ScalarNode
from opc.shapes import dims
from opc.shapes.dims import Index
from opc.shapes.dtypes import DType
from opc.targets.ascendc.cube.costs import MAX_BYTE_DEPTH, SUM_TYPES, favours_cube, lanes_of
from opc.targets.ascendc.cube.factors import (
    MAX_LOOPS,
    Contraction,
    Loops,
    Matrix,
    StridedView,
    computes,
    steps_of,
    strided_load,
    unrounded,
)
from opc.targets.ascendc.cube.staging import Stager, in_memory_order
from opc.targets.ascendc.phases import OnCube, Roots
from opc.targets.operators.computation import of_kind


@dataclass(frozen=True)
class CubeProduct:
    """What the Cube does for the store of an `OnCube` node whose arguments are a sum, and perhaps a bias."""

    result: StridedView
    left: Matrix
    right: Matrix
    bias: StridedView | None
    batch: Loops
    taps: Loops
    inner: Index

    @classmethod
    def of(cls, store: ScalarNode) -> CubeProduct | None:
        """If the result, and the bias, lie in rows."""
        sums, *addends = store.args[0].args
        product, result = Contraction.of(sums), StridedView.of(store.detail, store.sizes[0])
        assert product is not None
        one, other, biases = (
            product.matrix(product.left),
            product.matrix(product.right),
            map(strided_load, addends),
        )
        bias = next(biases, None)
        if not (one and other and result and store.free == sums.free) or (addends and not bias):
            return None
        taps = tuple(loop for loop in product.depth if loop != product.inner)
        for left, right in ((one, other), (other, one)):
            has_rows = result.has_rows(left.lines, right.lines)
            if has_rows and (
                not bias or (bias.stride_over(right.lines) == 1 and bias.is_fixed_along(left.lines))
            ):
                batch = result.ordered(sums.free - {*left.lines, *right.lines})
                return cls(result, left, right, bias, batch, taps, product.inner)
        return None


def _for_cube(stager: Stager, fold: ScalarNode) -> Contraction | None:
    """With factors that the Cube can read, if it is the unit for this fold."""
    product = Contraction.of(fold)
    if not product or not product.is_plain or len(fold.free) > MAX_LOOPS:
        return None
    # The low bits of a sum of bytes are the same in any width.
    dtype = stager.factor_type(
        DType.i32 if fold.dtype in (DType.i8, DType.i16) else fold.dtype, product.factors
    )
    if not dtype or (dtype is DType.i8 and dims.interval(steps_of(product.depth))[0] > MAX_BYTE_DEPTH):
        return None
    product = product.mapped(lambda x: stager.narrow(x, dtype)).rejoined(stager.nodes, lanes_of(dtype))
    rows, columns = (steps_of(product.lines(factor)) for factor in product.factors)
    is_packed = any(map(product.packed, product.factors))
    if not (is_packed or favours_cube(dtype, rows, columns, product.inner.extent)):
        return None
    return product.mapped(lambda x: stager.readable(product, x))


def _bias_of(store: ScalarNode, fold: ScalarNode) -> list[ScalarNode] | None:
    """Nothing or one addend, if the store does no more to the sum than add that and round to its own type."""
    dtype = store.args[0].dtype
    value = unrounded(store.args[0], dtype)
    terms = [unrounded(term, dtype) for term in value.args] if computes(value, "add") else [value]
    addends = [term for term in terms if term is not fold]
    fits_table = all(addend.dtype in (fold.dtype, DType.f16) for addend in addends)
    return addends if len(addends) == len(terms) - 1 and fits_table else None


def without_product(stager: Stager, roots: Roots, fold: ScalarNode) -> Roots:
    """What is left of a kernel's stores for the vector cores."""
    if not (product := _for_cube(stager, fold)):
        return roots
    assert product.left.dtype is not None
    make, sum_type = stager.nodes.make, SUM_TYPES[product.left.dtype]
    sums = make(ir.FoldOp, sum_type, product.factors, (), "sum", product.depth, fold.origin)
    user, *others = (root for root in roots if fold in of_kind(ir.FoldOp, [root]))
    if not others and fold.dtype is sum_type and (bias := _bias_of(user, fold)) is not None:
        whole = stager.store(user.detail, user.sizes[0], make(OnCube, user.args[0].dtype, [sums, *bias]))
        if CubeProduct.of(whole):
            stager.add(whole)
            return tuple(root for root in roots if root is not user)
    rows, columns = (matrix.lines for matrix in map(product.matrix, product.factors) if matrix)
    order = in_memory_order(user, fold.free)
    lines = (*columns, *rows) if order and order[-1] in rows else (*rows, *columns)
    load = stager.room(sum_type, [*(loop for loop in order if loop not in lines), *lines])
    stager.add(stager.store(load.detail, load.sizes[0], make(OnCube, sum_type, [sums])))
    return stager.nodes.replace(roots, {fold: stager.cast(load, fold.dtype)})
