"""opc as an ONNX back end."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from opc.api.executable import Executable, compile
from opc.api.module import load
from opc.errors import OpcError, UnsupportedError, VerifyError
from opc.frontends.onnx.model import NEWEST_IR_VERSION
from opc.shapes.dtypes import Array


class BackendRep(base.BackendRep):
    """A compiled model. Results can be taken by position or by name."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self.executable = compile(model, **options)
        self._results = base.namedtupledict("Outputs", list(self.executable.outputs))
        inputs = {each.name for each in model.graph.input}
        self._defaults = frozenset(inputs.difference(self.executable.inputs))
        self._model, self._options = model if self._defaults else None, options
        self._variants = {frozenset[str](): self.executable}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list of arrays, a dict of them by name, or the only one."""
        if isinstance(inputs, Mapping):
            results = self._taking(self._defaults.intersection(inputs))(**inputs)
        else:
            results = self.executable(*(inputs if isinstance(inputs, list | tuple) else [inputs]))
        return self._results(*(results if isinstance(results, tuple) else [results]))

    def _taking(self, names: frozenset[str]) -> Executable:
        """The model with these inputs in the place of their initializers, which are otherwise constants."""
        if names not in self._variants and self._model is not None:
            model = copy.deepcopy(self._model)
            for tensor in [each for each in model.graph.initializer if each.name in names]:
                model.graph.initializer.remove(tensor)
            self._variants[names] = compile(model, **self._options)
        return self._variants[names]


class Backend(base.Backend):
    """Of the keyword arguments, it uses those of `opc.compile`, such as `target`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            load(model)
        except OpcError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device {device!r} is not supported", hint="use CPU")
        # ONNX's test runner passes its tolerances along.
        options = {name: kwargs[name] for name in kwargs.keys() & {"target", "cpu", "soc", "fallback"}}
        return BackendRep(model, **options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` defaults to the newest."""
        helper, names = onnx.helper, [name for name in node.input if name]
        inputs = [inputs] if isinstance(inputs, np.ndarray) else inputs
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise VerifyError(f"the node has {len(names)} inputs, but {len(inputs)} were given", code="input")
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs))
        arrays = {name: np.asarray(array) for name, array in given.items()}
        declared = [_declared(name, array) for name, array in arrays.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", declared, outputs)
        model = helper.make_model(graph, opset_imports=[opset], ir_version=NEWEST_IR_VERSION)
        return cls.run_model(model, arrays, device, **kwargs)


def _declared(name: str, array: Array) -> onnx.ValueInfoProto:
    try:
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
    except ValueError:
        raise VerifyError(
            f"input {name!r} is {array.dtype}, which is no type of ONNX", code="input"
        ) from None
    return onnx.helper.make_tensor_value_info(name, code, array.shape)
