"""AddRmsNorm, from a PyTorch function to an Ascend operator and its `torch.ops` call.

python examples/add_rms_norm.py [FOLDER]

No NPU is involved: the call runs the operator's own source on opc's checker.
"""

import sys

import torch

import opc
from opc.integrations.torch_extension import load_on_checker


class AddRmsNorm(torch.nn.Module):
    def forward(self, x1, x2, gamma):
        x = x1 + x2
        rstd = torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)
        return (x.float() * rstd * gamma.float()).to(x.dtype), rstd, x


def write_project(folder):
    rows, width = torch.export.Dim("rows"), torch.export.Dim("width")
    example = (torch.ones(4, 64).half(), torch.ones(4, 64).half(), torch.ones(64).half())
    dims = [{0: rows, 1: width}, {0: rows, 1: width}, {0: width}]
    opc.compile(
        torch.export.export(AddRmsNorm(), example, dynamic_shapes=dims),
        "ascendc",
        op_type="AddRmsNormCustom",
        vendor="my_ops",
        output_names=["y", "rstd", "x"],
        attributes={"epsilon": 1e-6},
        dtypes=["f16", "bf16", "f32"],
        soc=["ascend910b", "ascend310p"],
        backward="all",
    ).save(folder)


def main(folder="build/add_rms_norm"):
    write_project(folder)
    load_on_checker(folder)  # With an NPU: pip install the folder's torch_extension, and import my_ops.

    inputs = [torch.randn(shape, requires_grad=True) for shape in ((7, 100), (7, 100), (100,))]
    results, expected = torch.ops.my_ops.add_rms_norm_custom(*inputs), AddRmsNorm()(*inputs)
    torch.testing.assert_close(results, expected)
    weights = [torch.randn_like(result) for result in results]
    torch.testing.assert_close(*(torch.autograd.grad(ys, inputs, weights) for ys in (results, expected)))
    print("the results and the gradients match PyTorch's")


if __name__ == "__main__":
    main(*sys.argv[1:])
