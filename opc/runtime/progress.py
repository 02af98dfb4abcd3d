"""A line on the terminal that tells what a long compile is doing."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

DELAY, INTERVAL = 2.0, 0.2
_activity: ContextVar[list[str] | None] = ContextVar("activity", default=None)


def show(activity: str) -> None:
    if (shown := _activity.get()) is not None:
        shown[0] = activity


@contextmanager
def showing(activity: str) -> Iterator[None]:
    """Within another, it only names the activity."""
    if _activity.get() is not None or not (sys.stderr and sys.stderr.isatty()):
        show(activity)
        yield
        return
    token, is_done = _activity.set(shown := [activity]), threading.Event()
    thread = threading.Thread(target=_draw, args=(shown, is_done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
        _activity.reset(token)


def _draw(activity: list[str], is_done: threading.Event) -> None:
    start = time.monotonic()
    if is_done.wait(DELAY):
        return
    from tqdm import tqdm

    # tqdm draws nothing on a terminal that gives its size as 0.
    columns, rows = shutil.get_terminal_size()
    with tqdm(bar_format="opc: {desc}", leave=False, ncols=columns - 1, nrows=rows) as line:
        while not is_done.is_set():
            line.set_description_str(f"{activity[0]} ({time.monotonic() - start:.0f} s)")
            is_done.wait(INTERVAL)
