"""What the toolkit would make of a project that runs here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from opc.errors import Diagnostic, Location
from opc.targets.aicpu.runner import read_sources
from opc.targets.operators.toolkit import built_in_warning, is_built_in

_LINK_WORDS = ("base_ascend_protobuf", "-Bsymbolic")


def findings(folder: Path) -> Iterator[Diagnostic]:
    """Warnings on the project's build files and prototypes."""
    for name, data in read_sources(folder, ["op_proto"]).items():
        for op_type in re.findall(r"^\s*REG_OP\((\w+)\)", data.decode(errors="replace"), re.MULTILINE):
            if is_built_in(op_type, has_aclnn=False):
                yield built_in_warning(op_type, Location(str(folder / name)))
    if (path := folder / "cpukernel/CMakeLists.txt").is_file():
        text = re.sub(r"#.*", "", path.read_text(errors="replace"))
        if re.search(r"aicpu\)?_context", text) and (missing := [w for w in _LINK_WORDS if w not in text]):
            message = (
                f"libaicpu_context.a is linked without {' or '.join(missing)}, so the library may not load"
            )
            hint = "link libbase_ascend_protobuf.a whole beside it, with -Wl,-Bsymbolic"
            yield Diagnostic("link", message, Location(str(path)), None, hint, "warning")
