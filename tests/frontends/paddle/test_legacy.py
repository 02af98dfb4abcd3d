"""`opc.infer` under the op names of Paddle 2."""

import pytest

import opc


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "expected"),
    [
        ("expand_v2", ["f32[n,1]"], {"shape": [2, -1, 4]}, "f32[2,n,4]"),
        ("expand_v2", ["f32[3,1]", "i32[]"], {"shape": [-1, -2]}, "f32[3,?]"),
        ("expand_as_v2", ["f32[1,3]", "f32[n,3]"], {}, "f32[n,3]"),
        ("reshape2", ["f32[2,3,4]"], {"shape": [0, -1]}, "f32[2,12]"),
        ("squeeze2", ["f32[1,3,1]"], {"axes": [0, 1]}, "f32[3,1]"),
        ("unsqueeze2", ["f32[2,3]"], {"axes": [2, 0]}, "f32[1,2,3,1]"),
        ("transpose2", ["f32[2,n]"], {"axis": [1, 0]}, "f32[n,2]"),
        ("flatten_contiguous_range", ["f32[n,3,4]"], {"start_axis": 1, "stop_axis": -1}, "f32[n,12]"),
        ("matmul_v2", ["f32[n,3]", "f32[5,3]"], {"trans_y": True}, "f32[n,5]"),
        ("elementwise_add", ["f32[n,3,4,5]", "f32[3]"], {"axis": 1}, "f32[n,3,4,5]"),
        ("reduce_sum", ["i32[n,3]"], {"dim": [1], "keep_dim": True}, "i64[n,1]"),
        ("reduce_mean", ["f32[n,3]"], {"dim": [1], "reduce_all": True}, "f32[]"),
        ("fill_constant", [], {"shape": [2, 3], "value": 1.0, "dtype": "int32"}, "i32[2,3]"),
        ("lookup_table_v2", ["i64[n,7]", "f32[10,4]"], {}, "f32[n,7,4]"),
    ],
)
def test_result_types(op, operands, attributes, expected):
    assert [str(type) for type in opc.infer(op, *operands, **attributes)] == [expected]


def test_expanding_three_to_four_is_an_error():
    with pytest.raises(opc.VerifyError, match="is 3, so it must be 1 or the target's 4"):
        opc.infer("expand_v2", "f32[3]", shape=[4])
