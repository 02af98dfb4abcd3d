"""The `aicpu` target: the loops of `cpp` inside an Ascend AI CPU operator, with its prototype and tests."""
