"""A converter from a small JSON format whose shapes follow Paddle's convention.

python examples/converter.py examples/converter.json model.mlir
"""

import json
import sys
from pathlib import Path

import opc

# A layer's type: opc's op, and the arguments that the format implies.
OPS = {
    "View": ("reshape", {"convention": "paddle"}),
    "Stretch": ("expand", {"convention": "paddle"}),
    "Times": ("multiply", {}),
    "Dense": ("matmul", {}),
    "Softmax": ("softmax", {}),
}


def translated(layer):
    if layer["type"] not in OPS:
        raise opc.UnsupportedError(f"there is no layer type {layer['type']!r}")
    op, implied = OPS[layer["type"]]
    return op, implied | {key: layer[key] for key in layer.keys() - {"name", "type", "inputs"}}


def check(model):
    """Every value's type and every error, from `opc.infer` alone. Nothing is built."""
    types, errors = {name: opc.TensorType.parse(text) for name, text in model["inputs"].items()}, []
    for layer in model["layers"]:
        try:
            op, arguments = translated(layer)
            (types[layer["name"]],) = opc.infer(op, *(types[name] for name in layer["inputs"]), **arguments)
        except opc.OpcError as error:
            errors.append(error.at(opc.Location(name=layer["name"])))
            # Rules pass an unknown type on, so this error causes no others.
            types[layer["name"]] = opc.TensorType(None, None)
    return types, errors


def convert(model):
    """The model as a module. A layer's name stays with its op, in errors at any later stage."""
    g = opc.Graph("converted")
    values = {name: g.input(name, type) for name, type in model["inputs"].items()}
    for layer in model["layers"]:
        op, arguments = translated(layer)
        operands = (values[name] for name in layer["inputs"])
        values[layer["name"]] = g.apply(op, *operands, name=layer["name"], **arguments)
    for name in model["outputs"]:
        g.output(name, values[name])
    return g.build()


def main(source, destination):
    model = json.loads(Path(source).read_text(encoding="utf-8"))
    types, errors = check(model)
    for name, type in types.items():
        print(f"{name}: {type}")
    if errors:
        sys.exit("\n".join(map(str, errors)))
    module = convert(model)
    for guard in opc.verify(module).guards:
        print(f"requires {guard}")
    module.save(destination)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
