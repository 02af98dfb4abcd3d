"""Running Python's signal handlers during a long native call, so that Ctrl-C ends it."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator
from functools import partial
from operator import methodcaller


class _Watch(threading.local):
    def __init__(self) -> None:
        self.raised: BaseException | None = None
        self.step = self._steps().__next__
        self.step()

    def _steps(self) -> Iterator[bool]:
        """Whether a handler has raised. Handlers run as soon as Python code does, which in a function is
        before any `try`. A generator resumes within one."""
        while True:
            try:
                while True:
                    yield self.raised is not None
            except GeneratorExit:
                return
            except BaseException as error:
                self.raised = error


_watch = _Watch()
poll = ctypes.CFUNCTYPE(ctypes.c_int)(partial(methodcaller("step"), _watch))
"""What a library calls from time to time. It gives up the call if the answer is not 0."""


def take_raised() -> BaseException | None:
    """What a signal handler raised during this thread's last native call."""
    raised, _watch.raised = _watch.raised, None
    return raised
