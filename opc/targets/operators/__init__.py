"""A function, or one kernel of it, as an Ascend operator. The targets `aicpu` and `ascendc` share this."""

from __future__ import annotations

from opc.targets.operators.description import Attribute, Form, Operator, Port, can_merge
from opc.targets.operators.element_types import ASCEND_TYPES, AscendType
from opc.targets.operators.names import EDITION, FOR_AI_CORE, FOR_AI_CPU, Conventions, operator_names
from opc.targets.operators.outline import Outlined, is_straight, outline, outline_all
from opc.targets.operators.rule import ShapeRule, default_literal, guard_text, support_headers
from opc.targets.operators.templates import Templates
from opc.targets.operators.variants import (
    Variant,
    can_be_operator,
    describe,
    registered_inputs,
    variants,
    with_types,
)

__all__ = [
    "ASCEND_TYPES",
    "EDITION",
    "FOR_AI_CORE",
    "FOR_AI_CPU",
    "AscendType",
    "Attribute",
    "Conventions",
    "Form",
    "Operator",
    "Outlined",
    "Port",
    "ShapeRule",
    "Templates",
    "Variant",
    "can_be_operator",
    "can_merge",
    "default_literal",
    "describe",
    "guard_text",
    "is_straight",
    "operator_names",
    "outline",
    "outline_all",
    "registered_inputs",
    "support_headers",
    "variants",
    "with_types",
]
