"""The conventions by which a folder's operators are named and declared, and what to tell of them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping

from opc.errors import Diagnostic, Location, OpcWarning, UnsupportedError
from opc.runtime.folder import Folder
from opc.shapes.dtypes import DType
from opc.shapes.signature import Number
from opc.targets.operators.description import Operator
from opc.targets.operators.names import EDITION, Conventions
from opc.targets.operators.toolkit import built_in_warning, is_built_in

EDITION_FIELD = "operator_edition"


def conventions(
    op_type: str | None, has_aclnn: bool, stored: Folder | None, fills: Mapping[str, Number] | None = None
) -> Conventions:
    """Those of a new project, or those that a stored one was written by."""
    edition = stored.manifest.get(EDITION_FIELD, 1) if stored else EDITION
    if stored and edition not in range(1, EDITION + 1):
        message = f"the folder's operators are of edition {edition!r}, and this opc reads up to {EDITION}"
        raise UnsupportedError(
            message, code="version", location=Location(str(stored.path)), hint="upgrade opc"
        )
    own = Conventions(op_type, has_aclnn, edition, fills or {})
    if own.op_type and not stored and is_built_in(name := own.operator_names("")[0], has_aclnn=own.has_aclnn):
        show([built_in_warning(name, None)])
    return own


def show(findings: Iterable[Diagnostic]) -> None:
    for finding in findings:
        warnings.warn(str(finding), OpcWarning, stacklevel=2)


def precision_notes(operator: Operator) -> Iterator[str]:
    for attribute in operator.attributes:
        if attribute.dtype is DType.f64 and attribute.source not in operator.bits:
            yield f"{attribute.source} is f64, and this folder rounds it to f32; compile the model again"
