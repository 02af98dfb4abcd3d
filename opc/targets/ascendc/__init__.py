"""The `ascendc` target: each kernel as an operator for the vector unit of Ascend's AI Core."""
