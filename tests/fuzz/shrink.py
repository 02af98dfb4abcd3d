"""Making a failing case small."""

import re
from dataclasses import replace

from tests.fuzz.graphs import NO_ANSWER, Variable


def _smaller(case):
    """Candidates, the boldest first."""
    for name, _ in case.lines:
        yield replace(case, results=(name,))
    for name in case.results if len(case.results) > 2 else ():
        yield replace(case, results=tuple(other for other in case.results if other != name))
    for position, (name, expression) in reversed(list(enumerate(case.lines))):
        if operands := re.findall(r"\bv\d+", expression):
            x = Variable(name, [values[name] for values in case.values])
            for stand_in in (f"g.given({x.dtype.name!r}, {x.dims}, 'whole', 0)", operands[0]):
                if stand_in != expression:
                    lines = (*case.lines[:position], (name, stand_in), *case.lines[position + 1 :])
                    yield replace(case, lines=lines)


def _has_answer(case):
    try:
        return bool(case.values)
    except NO_ANSWER:
        return False


def _error_in(problem):
    return re.findall(r"^\w+Error\b", problem)


def shrink(case, problem, problem_of, attempts):
    """The smallest case found in that many attempts for which `problem_of` gives a problem, and that.

    It must be the same kind of error, or none: a smaller case may be one that opc rightly refuses.
    """
    tried = {case}
    while True:
        for candidate in (smaller.pruned() for smaller in _smaller(case)):
            if candidate in tried or not candidate.ops or not _has_answer(candidate):
                continue
            if len(tried) > attempts:
                return case, problem
            tried.add(candidate)
            if (found := problem_of(candidate)) and _error_in(found) == _error_in(problem):
                case, problem = candidate, found
                break
        else:
            return case, problem
