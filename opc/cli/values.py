"""The value in `--attr NAME=VALUE` and `--bind NAME=VALUE`."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import click

from opc.cli.arrays import read_array


def read_value(name: str, text: str) -> Any:
    """A number, a list such as `[2,3]`, `(2,3)` or `2,3`, the array of a file, or the name of a type."""
    if text.lower().endswith((".npy", ".npz")):
        return read_array(Path(text))
    try:
        return _literal(text)
    except (ValueError, RecursionError):
        if name.endswith("dtype"):
            return text
        message = f"{text!r:.80}, given for {name}, is not a number, a list or a .npy file"
        raise click.BadParameter(message) from None


def _literal(text: str) -> Any:
    # JSON reads the nesting, once the numbers are in its spelling.
    text = re.sub(r"[^\s,()\[\]]+", lambda word: json.dumps(_scalar(word[0])), text)
    is_bare_list = text.strip().endswith(",")
    text = re.sub(r",\s*]", "]", f"[{text}]".replace("(", "[").replace(")", "]"))
    entries = json.loads(text)
    return entries[0] if len(entries) == 1 and not is_bare_list else entries


def _scalar(word: str) -> bool | int | float:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    return int(word) if re.fullmatch(r"[+-]?\d+", word) else float(word)
