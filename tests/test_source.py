"""Rules for opc's own source that neither ruff nor import-linter has."""

import ast
from collections import defaultdict
from pathlib import Path

import opc


def test_no_two_classes_share_a_name():
    root, places = Path(opc.__file__).parent, defaultdict(list)
    for path in root.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(root)}:{node.lineno}")
    assert "Module" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
