"""Random lines of a graph, as Python text. A line may be invalid: the oracle then refuses it.

A maker takes the `Draft` and a value `x`, whose text is its name, and gives expressions to choose from.
"""

from tests.batch import BOOL, DTYPES, FLOATS, INTEGERS
from tests.dialect.ops.test_elementwise import BINARY, ROUNDED_BINARY, ROUNDED_UNARY, UNARY, refused
from tests.fuzz import long_tail
from tests.fuzz.bounds import need
from tests.fuzz.oracles import ACTIVATIONS, SPECIAL

CONVENTIONS = ("numpy", "torch", "paddle", "onnx")
MAKERS = [*long_tail.MAKERS]


def maker(weight):
    return lambda function: MAKERS.extend([function] * weight) or function


def _sizes(x, axes=None):
    return [f"{x}.shape[{axis}]" for axis in (range(x.ndim) if axes is None else axes)]


def _list(*items):
    return f"[{', '.join(map(str, items))}]"


def _axis(d, x):
    need(x.ndim)
    return d.rng.randrange(x.ndim)


def _axes(d, x, least=0):
    need(x.ndim >= least)
    return [axis - x.ndim * d.flip(0.2) for axis in d.rng.sample(range(x.ndim), d.rng.randint(least, x.ndim))]


def _convention(d):
    return f"convention={d.pick(*CONVENTIONS)!r}"


@maker(8)
def unary(d, x):
    name = d.pick(*UNARY, *ACTIVATIONS, "stop_gradient")
    promotes = name in ROUNDED_UNARY and hasattr(UNARY[name], "nin") and not name.startswith(("erf", "sig"))
    x = d.floating(x) if name in ACTIVATIONS or (name in ROUNDED_UNARY and not promotes) else x
    x = d.integer(x) if name.startswith("bitwise") else x
    need(name not in refused(x.dtype))
    return f"g.{name}({x})"


@maker(1)
def special(d, x):
    name, x = d.pick(*SPECIAL), d.floating(x)
    if name in ("zeta", "polygamma", "igamma", "igammac"):
        return f"g.{name}({d.pick(2, 3)}, g.abs({x}))"
    return f"g.digamma(g.abs({x}))" if name == "digamma" else f"g.{name}({x})"


@maker(10)
def binary(d, x):
    name = d.pick(*BINARY, "floored_quotient", *["add", "subtract", "multiply", "maximum", "divide"] * 3)
    x = d.integer(x) if name.startswith("bitwise") or name == "quotient" else x
    need(name not in refused(x.dtype))
    if name in ("quotient", "pow", "power", "floored_quotient") and not x.is_float:
        need(x.dtype != BOOL)
        return f"g.{name}({x}, {d.given(x.dtype, x.dims)})"
    if d.flip(0.25) and name not in ROUNDED_BINARY and x.dtype != BOOL:
        y = d.pick(0, 1, 2, 3, *([-1, 0.5, -0.0, "inf"] if x.is_float else []))
    else:
        y = d.partner(x, mixed=d.flip(0.15) and name not in ("pow", "power", "floored_quotient"))
    return f"g.{name}({x}, {y})" if d.flip(0.7) else f"g.{name}({y}, {x})"


@maker(3)
def selection(d, x):
    y = d.partner(x)
    if (kind := d.pick("where", "where", "where", "clip", "nextafter")) == "where":
        return f"g.where({d.add(f'g.less({x}, {d.partner(x)})')}, {x}, {y})"
    need(x.is_float or kind == "clip")
    return f"g.clip({x}, {y}, {d.partner(x)})" if kind == "clip" else f"g.nextafter({x}, {y})"


@maker(4)
def conversion(d, x):
    if d.flip(0.2) and x.dtype != BOOL:
        dtype = d.pick(*(t for t in DTYPES[1:] if t.itemsize == x.dtype.itemsize))
        return f"g.bitcast({x}, dtype={dtype.name!r})"
    dtype = d.dtype()
    need(x.is_exact or dtype != BOOL)
    if d.flip():
        return f"g.cast_like({x}, {d.add(f'g.cast({x}, dtype={dtype.name!r})')})"
    return f"g.cast({x}, dtype={dtype.name!r})"


@maker(3)
def broadcasting(d, x):
    convention, new = d.pick(*CONVENTIONS), [d.pick(0, 1, 2, 2, 3, 5) for _ in range(d.pick(0, 1, 1))]
    keep = {"torch": -1, "paddle": -1, "onnx": 1}.get(convention)
    shape = [
        d.pick(1, 3, 8) if dim == 1 else d.pick(size, keep or size) for dim, size in zip(x.dims, _sizes(x))
    ]
    repeats = [
        d.pick(0, 1, 1, 1, 1, 2, 2, 3) for _ in range(x.ndim + (convention != "onnx") * d.pick(-1, 0, 1))
    ]
    return d.pick(
        f"g.{d.pick('expand', 'broadcast_to')}({x}, shape={_list(*new, *shape)}, convention={convention!r})",
        f"g.expand({x}, shape={_list(*new, *shape)}, convention={convention!r})",
        f"g.tile({x}, repeats={repeats}, convention={convention!r})",
        f"g.broadcast_arrays({x}, {d.partner(x)}, convention={d.pick(*CONVENTIONS[:3])!r})[0]",
    )


@maker(4)
def reshaping(d, x):
    axis, sizes, convention = _axis(d, x), _sizes(x), d.pick(*CONVENTIONS)
    head, part = sizes[:axis], d.pick(2, 2, 3, 4)
    if convention in ("paddle", "onnx") and d.flip() and not x.is_ever_empty:
        head = [0] * axis
    shape = d.pick(
        [*head, " * ".join(sizes[axis : axis + 2]), *sizes[axis + 2 :]],
        [*head, f"{sizes[axis]} // {part}", part, *sizes[axis + 1 :]],
        [*head, part, -1],
        [*head, -1],
        sizes[::-1],
    )
    return f"g.reshape({x}, shape={_list(*shape)}, convention={convention!r})"


@maker(2)
def unit_axes(d, x):
    convention = d.pick(*CONVENTIONS)
    if (ones := [axis for axis, dim in enumerate(x.dims) if dim == 1]) and not d.is_symbolic:
        axes = d.pick(None, [d.pick(*ones)], [d.pick(*ones) - x.ndim], [_axis(d, x)])
        return f"g.squeeze({x}, axes={axes}, convention={convention!r})"
    axes = d.rng.sample(range(-1, x.ndim + 1), 1 if convention == "torch" else d.pick(1, 2))
    return f"g.unsqueeze({x}, axes={axes}, convention={convention!r})"


@maker(4)
def permutation(d, x):
    order = d.rng.sample(range(x.ndim), x.ndim)
    return d.pick(*[f"g.transpose({x}, axes={order})"] * 2, f"g.reverse({x}, axes={_axes(d, x)})")


@maker(4)
def slicing(d, x):
    axis = _axis(d, x)
    size, step = f"{x}.shape[{axis}]", d.pick(1, 1, 1, 2, 3, -1, -2)
    ends = d.pick(0, 0, 1, 2, -3, -99, f"{size} // 2"), d.pick(-1, 5, 999, 999, size, 2**63 - 1)
    start, stop = ends if step > 0 else ends[::-1]
    bounds = f"starts=[{start}], stops=[{stop}], steps=[{step}], axes=[{axis}]"
    if (kind := d.pick("slice", "slice", "slice", "update_slice", "strided")) == "strided":
        shape = _list(*(f"({s} + 1) // 2" if k == axis else s for k, s in enumerate(_sizes(x))))
        steps = [1 + (k == axis) for k in range(x.ndim)]
        return f"g.strided({x}, starts={[0] * x.ndim}, shape={shape}, steps={steps})"
    part = f"g.slice({x}, {bounds})"
    return (
        part
        if kind == "slice"
        else f"g.update_slice({x}, {bounds}, updates={d.partner(d.add(part), widens=False)})"
    )


@maker(3)
def joining(d, x):
    if d.flip(0.3):
        parts = [d.pick(x, d.given(x.dtype, x.dims)) for _ in range(d.pick(1, 2, 3))]
        return f"g.stack({x}, {', '.join(map(str, parts))}, axis={d.rng.randint(-1, x.ndim)})"
    axis = _axis(d, x)
    other = d.given(x.dtype, [d.dim() if k == axis else dim for k, dim in enumerate(x.dims)])
    parts = [d.pick(x, other) for _ in range(d.pick(0, 1, 1, 2, 2, 3, 17))]
    return f"g.concat({', '.join(map(str, [other, *parts, x]))}, axis={axis}, {_convention(d)})"


@maker(2)
def padding(d, x):
    need(x.ndim)
    mode = d.pick("constant", "constant", "edge", "reflect", "wrap")
    low, high = ([d.pick(0, 0, 1, 2, *[-1] * (mode == "constant")) for _ in x.dims] for _ in range(2))
    if mode == "constant" and min(low + high) >= 0 and d.flip(0.5):
        return f"g.border({x}, {d.given(x.dtype, [])}, low={low}, high={high})"
    more = f", value={d.pick(0, 1)}, interior={d.pick(None, None, [d.pick(0, 1, 2) for _ in x.dims])}"
    return f"g.pad({x}, low={low}, high={high}, mode={mode!r}{more * (mode == 'constant')})"


@maker(3)
def indexing(d, x):
    axis, mode = _axis(d, x), d.pick("clamp", "error")
    kind = d.pick("gather", "take_along_axis", "lookup", "scatter", "scatter_rows")

    def index(dims, axis, dtype=None):
        given = d.given(dtype or d.pick(*INTEGERS), dims, "whole" if mode == "error" else None)
        is_wrapped = mode == "error" and d.flip(0.7)
        return (
            d.add(f"g.remainder(g.cast({given}, dtype='int64'), {x}.shape[{axis}])") if is_wrapped else given
        )

    count = d.dim()
    if kind == "lookup":
        indices = (str(index([count], k)) for k in range(min(axis + 1, 2)))
        return f"g.lookup({x}, {', '.join(indices)}, mode={mode!r})"
    if kind == "gather":
        return f"g.gather({x}, {index(d.pick([], [count], [2, count]), axis)}, axis={axis}, mode={mode!r})"
    if kind == "take_along_axis":
        dims = [count if k == axis else dim for k, dim in enumerate(x.dims)]
        return f"g.take_along_axis({x}, {index(dims, axis)}, axis={axis}, mode={mode!r})"
    updates = d.given(x.dtype, [count, *x.dims[1:]], "whole")
    combiner = f"combiner={d.pick('set', 'sum', 'max', 'min')!r}"
    if kind == "scatter":
        return f"g.scatter({x}, {updates}, {index([count], 0)}, {combiner}, mode={d.pick(mode, 'drop')!r})"
    need(x.ndim == 2)
    return f"g.scatter_rows({x}, {index([count], 0, INTEGERS[3])}, {updates}, {combiner})"


@maker(2)
def creation(d, x):
    size, dtype = f"{x}.shape[{_axis(d, x)}]", d.dtype()
    typed, floating = f"dtype={dtype.name!r}", f"dtype={d.pick(*FLOATS).name!r}"
    whole, convention = d.pick("int32", "int64", "float32"), f"convention={d.pick(*CONVENTIONS[:3])!r}"
    points = f"start={d.pick(-2, 0, 1)}, end={d.pick(-1, 2, 3)}, steps={size}"
    made = d.add(
        d.pick(
            f"g.full(shape={_list(*_sizes(x))}, value={d.pick(0, 1)}, {typed})",
            f"g.iota(shape={_list(*_sizes(x))}, axis={_axis(d, x)}, dtype={whole!r})",
            f"g.arange(start={d.pick(0, 2)}, stop={size}, step={d.pick(1, 3, -1)}, dtype='int32')",
            f"g.linspace({points}, {floating}, {convention})",
            f"g.logspace({points}, base={d.pick(2.0, 10.0)}, {floating}, {convention})",
            f"g.shape_of({x})",
        )
    )
    return f"g.add({d.add(f'g.cast({made}, dtype={x.dtype.name!r})')}, {x})" if d.flip() else f"g.abs({made})"


@maker(8)
def reduction(d, x):
    name = d.pick(
        *[
            "sum",
            "sum",
            "sum",
            "max",
            "max",
            "min",
            "prod",
            "all",
            "any",
            "mean",
            "var",
            "std",
            "logsumexp",
            "reduce",
            "argmax",
            "argmin",
        ]
    )
    x = d.floating(x) if name in ("mean", "var", "std", "logsumexp") else x
    keep = f"keepdims={d.flip()}"
    if name.startswith("arg"):
        return f"g.{name}({x}, axis={d.pick(None, _axis(d, x), -1)}, {keep})"
    if name == "reduce":
        return f"g.reduce({x}, kind={d.pick('sum', 'prod', 'max', 'min')!r}, axes={_axes(d, x)})"
    more = f", correction={d.pick(0, 1)}" * (name in ("var", "std"))
    return f"g.{name}({x}, axes={d.pick(None, _axes(d, x), [_axis(d, x)])}, {keep}{more})"


@maker(3)
def along_an_axis(d, x):
    axis = f"axis={_axis(d, x)}"
    if d.flip(0.1):
        row = d.add(f"g.sort({d.given(x.dtype, [d.dim()])}, axis=0, descending=False)")
        return f"g.searchsorted({row}, {x}, side={d.pick('left', 'right')!r})"
    return d.pick(
        *(f"g.{name}({x}, {axis}, reverse={d.flip()})" for name in ("cumsum", "cumsum", "cumprod")),
        *(f"g.{name}({x}, {axis}, descending={d.flip()})" for name in ("sort", "argsort")),
        f"g.accumulate({x}, kind={d.pick('sum', 'prod', 'max', 'min')!r}, {axis})",
        f"g.order({x})",
    )


@maker(4)
def normalisation(d, x):
    x, axis = d.floating(x), _axis(d, x)
    name = d.pick(
        *[
            "softmax",
            "softmax",
            "log_softmax",
            "layer_norm",
            "rms_norm",
            "instance_norm",
            "group_norm",
            "batch_norm",
        ]
    )
    if name.endswith("softmax"):
        return f"g.{name}({x}, axis={d.pick(axis, -1)})"
    if name in ("layer_norm", "rms_norm"):
        weight = f", {d.given(x.dtype, x.dims[-1:], 'normal')}" * d.flip()
        return f"g.{name}({x}{weight}{f', axis={axis}' * (name == 'layer_norm')}, epsilon=0.125)"
    need(x.ndim >= 3)
    if name == "batch_norm":
        mean, variance = d.given(x.dtype, x.dims[1:2], "normal"), d.given(x.dtype, x.dims[1:2], "whole")
        return f"g.batch_norm({x}, {mean}, {d.add(f'g.abs({variance})')}, epsilon=0.125)"
    return f"g.{name}({x}{f', groups={d.pick(1, 2, 3)}' * (name == 'group_norm')}, epsilon=0.125)"


@maker(4)
def product(d, x):
    need(x.ndim)
    *lead, depth = x.dims
    columns, name = d.dim(), d.pick("matmul", "matmul", "matmul", "contract", "einsum")
    if name == "matmul":
        y = d.given(
            x.dtype, d.pick([depth], [depth, columns], [depth, columns], [*lead[:-1], depth, columns])
        )
        return f"g.matmul({x}, {y})"
    if name == "contract":
        batch = d.rng.randint(0, len(lead))
        return f"g.contract({x}, {d.given(x.dtype, [*lead[:batch], depth, columns])}, batch={batch})"
    equation = d.pick("...k,nk->...n", "...k,nk->n...", "...k,nk->...k", "...k,nk->...")
    return f"g.einsum({x}, {d.given(x.dtype, [columns, depth])}, equation={equation!r})"


def _window(d, count):
    window = [d.pick(1, 2, 3, 3) for _ in range(count)]
    strides, dilations = ([d.pick(1, 1, 1, 2) for _ in window] for _ in range(2))
    padding = [d.rng.randint(0, width // 2) for width in window * 2]
    return window, f"strides={strides}, dilations={dilations}", f"padding={padding}"


@maker(3)
def pooling(d, x):
    x, axis = d.floating(x), _axis(d, x)
    window, walk, padding = _window(d, min(x.ndim, d.pick(1, 2)))
    manner = f"mode={d.pick('nearest', 'linear')!r}, align={d.pick('edges', 'first')!r}"
    size = f"{x}.shape[{axis}] * {d.pick(1, 2, 4)}"
    return d.pick(
        f"g.windows({x}, window={window}, {walk})",
        f"g.{d.pick('max', 'max', 'argmax', 'sum')}_pool({x}, window={window}, {walk}, {padding})",
        f"g.avg_pool({x}, window={window}, {walk}, {padding}, count_include_pad={d.flip()})",
        f"g.adaptive_{d.pick('max', 'avg')}_pool({x}, shape={window})",
        f"g.interpolate({x}, g.multiply(g.iota(shape=[{size}], axis=0, dtype='float32'), 0.25), axis={axis})",
        f"g.resize({x}, size={size}, axis={axis}, {manner})",
    )


@maker(2)
def convolution(d, x):
    need(3 <= x.ndim <= 4 and isinstance(channels := x.dims[1], int))
    x, groups = d.floating(x), d.pick(1, 1, 1, 2, channels)
    window, walk, padding = _window(d, x.ndim - 2)
    if d.flip(0.25):
        weight, strides = (
            d.given(x.dtype, [channels, d.pick(1, 3), *window], "whole"),
            [d.pick(1, 2) for _ in window],
        )
        return f"g.conv_transpose({x}, {weight}, strides={strides}, padding={[d.pick(0, 1) for _ in window]})"
    outputs = groups * d.pick(1, 2, 5, 16)
    weight = d.given(x.dtype, [outputs, channels // groups, *window], "whole")
    bias = f", {d.given(x.dtype, [outputs], 'whole')}" * d.flip()
    return f"g.conv({x}, {weight}{bias}, {walk}, {padding}, groups={groups})"


@maker(3)
def siblings(d, x):
    """Several readers of one value, which fusion may put in one kernel."""
    over = f"axes={[_axis(d, x)]}, keepdims=True"
    first, second = (d.add(f"g.{name}({x}, {over})") for name in (d.pick("max", "sum"), d.pick("min", "sum")))
    d.results += [first.name] * d.flip()
    x = d.add(f"g.cast({x}, dtype={first.dtype.name!r})") if first.dtype != x.dtype else x
    return f"g.maximum({d.add(f'g.add({x}, {first})')}, {d.add(f'g.cast({second}, dtype={x.dtype.name!r})')})"


@maker(1)
def guarded(d, x):
    need(d.is_symbolic)
    return f"g.guard({x}, {x}.shape[{_axis(d, x)}], {d.pick(0, 1, 2)})"


@maker(1)
def asserted(d, x):
    need(not x.is_float)
    return f"g.check({d.add(f'g.less_equal({x}, {x})')})"


@maker(1)
def narrow_types(d, x):
    names = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float4_e2m1fn", "float6_e3m2fn")
    narrowed = f"g.cast({x}, dtype={d.pick(*names if x.is_float else ('int4', 'uint4', 'int2', 'uint2'))!r})"
    need(x.is_exact)
    return f"g.cast({d.pick(narrowed, f'g.reverse({narrowed}, axes={_axes(d, x)})')}, dtype='float32')"


@maker(1)
def complex_numbers(d, x):
    """No value that a line names is complex, so the other makers need not know the type."""
    z, w = (f"g.complex({', '.join(str(d.given(FLOATS[3], x.dims, 'whole')) for _ in 'ab')})" for _ in "zw")
    z = d.pick(f"g.conj({z})", f"g.as_complex(g.as_real({z}))", f"g.{d.pick('multiply', 'add')}({z}, {w})")
    return d.pick(f"g.real({z})", f"g.imag({z})", f"g.as_real({z})", f"g.angle(g.add({z}, 0.5+0.5j))")


def _large(d, *choices):
    return d.dim(choices, (*choices, 0, 1))


def tiled_product(d):
    dtype, rows, depth, columns = (
        d.pick(*FLOATS, FLOATS[2]),
        *(_large(d, 13, 32, 49, 70, 130) for _ in range(3)),
    )
    left, right = d.given(dtype, [*d.pick([], [], [2]), rows, depth]), d.given(dtype, [depth, columns])
    if d.flip(0.4):
        right = d.add(f"g.transpose({d.given(dtype, [columns, depth])}, axes=[1, 0])")
    return f"g.matmul({left}, {right})"


def tiled_convolution(d):
    dims = [d.pick(1, 2), d.pick(3, 8, 16), *(_large(d, 7, 14, 19, 33) for _ in range(d.pick(1, 2, 2)))]
    return convolution(d, d.given(FLOATS[2], dims, "whole"))


def attention(d):
    dtype, lead, width = d.pick(FLOATS[2], *FLOATS[2:]), d.pick([], [2], [2, 3]), d.pick(8, 16, 40)
    queries, keys = _large(d, 5, 24, 50), _large(d, 17, 32, 70)
    q, k, v = (d.given(dtype, [*lead, rows, width], "normal") for rows in (queries, keys, keys))
    k = d.add(f"g.transpose({k}, axes={[*range(len(lead)), -1, -2]})")
    scores = d.add(f"g.multiply(g.matmul({q}, {k}), 0.25)")
    scores = d.add(f"g.add({scores}, {d.partner(scores, widens=False)})") if d.flip() else scores
    return f"g.matmul({d.add(f'g.softmax({scores}, axis=-1)')}, {v})"


def narrow_axis(d):
    x = d.given(d.dtype(), [_large(d, 67, 300, 1025), d.pick(2, 3, 4, 7)])
    return d.pick(reduction, permutation, joining, binary, slicing, siblings)(d, x)


def large_transpose(d):
    x = d.given(d.dtype(), [*d.pick([], [], [2]), _large(d, 64, 97, 200), _large(d, 64, 130, 257)])
    return f"g.transpose({x}, axes={[*range(x.ndim - 2), -1, -2]})"


def tall_columns(d):
    x = d.given(d.dtype(), d.pick([_large(d, 1024, 1061), d.pick(3, 130, 256)], [_large(d, 33, 520), 300]))
    return f"g.{d.pick('sum', 'sum', 'max', 'min')}({x}, axes=[0], keepdims={d.flip()})"


def long_sum(d):
    return reduction(d, d.given(d.dtype(), [_large(d, 70_001, 1 << 17)]))


def divided_rows(d):
    x = d.given(d.pick(*FLOATS[2:]), [d.dim(), _large(d, 32, 67, 300)])
    return f"g.divide({x}, {d.add(f'g.sum({x}, axes=[1], keepdims=True)')})"


OPENINGS = (
    *[tiled_product, tiled_convolution, narrow_axis] * 2,
    *(attention, large_transpose, tall_columns, long_sum, divided_rows),
)
"""First lines at the sizes where a target has a schedule of its own."""
