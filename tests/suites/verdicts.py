"""What becomes of one case of a suite."""

import opc

VERDICTS = ("right", "closer", "random", "refused", "wrong", "crashed")
"""A `closer` result differs from the framework's, and agrees with what the framework gives in f64. A `random`
one has the right types, and numbers from opc's own generator."""


def verdict(run, compare):
    """The verdict and its reason. `compare` takes what `run` gives, and asserts that it is right."""
    try:
        results = run()
    except opc.OpcError as error:
        return "refused", str(error).splitlines()[0].split("error: ")[-1]
    except Exception as error:
        return "crashed", f"{type(error).__name__}: {error}"
    try:
        compare(results)
    except (AssertionError, AttributeError, TypeError, ValueError) as error:
        return "wrong", " ".join(str(error).split())
    return "right", ""
