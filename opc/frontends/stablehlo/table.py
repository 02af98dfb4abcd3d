"""The table of rules, by the name of the op, or by `@` and the target of a custom call."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation

from opc.frontends.mapping import Table

TABLE = Table("stablehlo")
RULES, rule = TABLE.rules, TABLE.rule


def rule_name(op: Operation, attributes: dict[str, Any]) -> str:
    """The key of the op's rule. A CHLO op in a wrapper is still that op, which opc may have natively."""
    if op.name == "stablehlo.custom_call":
        target = str(attributes.get("call_target_name"))
        wrapped = target.replace("mhlo.", "chlo.")
        return wrapped if wrapped.startswith("chlo.") and wrapped in RULES else f"@{target}"
    if op.name == "stablehlo.composite" and (name := str(attributes.get("name"))).startswith("chlo."):
        return name if name in RULES else op.name
    return op.name
