import itertools

import numpy as np
import pytest

import opc
from opc.shapes.dtypes import promote


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("f32[batch,2*n,?]", "f32[batch,2*n,?]"),
        ("float32[N, 3]", "f32[N,3]"),
        ("1x3xf32", "f32[1,3]"),
        ("tensor<1x?xf32>", "f32[1,?]"),
        ("tensor<0x3xui8>", "u8[0,3]"),
        ("tensor<*xi1>", "bool[*]"),
        ("tensor<bf16>", "bf16[]"),
        ("f32[]", "f32[]"),
        ("f32[*]", "f32[*]"),
        (" int64 [ (n+1)//2 , n%3 ] ", "i64[(n+1)//2,n%3]"),
        ('f16[批,"a b",info]', 'f16[批,"a b",info]'),
    ],
)
def test_spellings(text, printed):
    assert str(opc.TensorType.parse(text)) == printed


@pytest.mark.parametrize(
    "text", ["", "f32[", "f33[2]", "f32[-1]", "f32[1.5]", "f32[n//0]", "f32[2,,3]", "c32[2]"]
)
def test_bad_types(text):
    with pytest.raises(opc.ParseError, match="cannot read the type"):
        opc.TensorType.parse(text)


def test_each_question_mark_is_its_own_symbol():
    a, b = opc.TensorType.parse("f32[?,?]").shape
    assert isinstance(a, opc.Dim) and a != b


def test_dtypes_are_numpys():
    assert len(opc.DType) == 30
    assert np.dtype(opc.DType.i8) == np.int8 and np.dtype(opc.DType.f16) == np.float16
    assert opc.DType.f32 == "f32" and opc.DType.f32 == np.float32 and opc.DType.f32 != "f64"
    for types in itertools.combinations([t for t in opc.DType if t != "bf16" and not t.is_narrow], 3):
        assert promote(types).dtype == np.result_type(*(t.dtype for t in types))


def test_a_shape_as_converters_hold_it():
    type = opc.TensorType("f32", [np.int64(2), "2*n", None])
    assert str(opc.infer("transpose", type)[0]) == "f32[?,2*n,2]"
    with pytest.raises(opc.VerifyError, match="2.0 is not a size"):
        opc.TensorType("f32", (2.0,))
    with pytest.raises(opc.VerifyError, match=r"input 'x': f32\[-1,3\] has a negative size"):
        opc.Graph().input("x", opc.TensorType("f32", (-1, 3)))
