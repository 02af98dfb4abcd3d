"""JSON whose objects remember where they stand, so that an error in a field can name its line."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

from opc.api.files import read_text
from opc.errors import Location, ParseError, SourceFile


class Record(dict[str, Any]):
    location: Location

    def fail(self, problem: str, hint: str | None = None) -> NoReturn:
        raise ParseError(problem, code="case", location=self.location, hint=hint)

    def need(self, field: str) -> Any:
        if self.get(field) is None:
            self.fail(f"the field {field!r} is missing")
        return self[field]

    def refuse(self, field: str, wanted: str, hint: str | None = None) -> NoReturn:
        self.fail(f"{field!r} must be {wanted}, not {json.dumps(self.get(field)):.80}", hint)

    def text(self, field: str, default: str | None = None) -> str:
        """An empty text counts as a missing one, since editors write it for a field left blank."""
        if default is not None and self.get(field) in (None, ""):
            return default
        if not isinstance(value := self.need(field), str) or not value.strip() or not value.isprintable():
            self.refuse(field, "a line of text")
        return value.strip()

    def records(self, field: str) -> list[Record]:
        if not isinstance(found := self.need(field), list) or not all(isinstance(r, Record) for r in found):
            self.refuse(field, "a list of objects")
        return found


def _number(text: str) -> int | float:
    """JSON has one kind of number, so `2.0` is as good a size as `2`."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 and str(number) != "-0.0" else number


def read_json(path: Path) -> Any:
    text = read_text(path)
    file, decoder = (
        SourceFile.holding(str(path), text),
        json.JSONDecoder(object_pairs_hook=list, parse_float=_number),
    )

    def parse_object(state: tuple[str, int], *args: Any) -> tuple[Record, int]:
        pairs, end = json.decoder.JSONObject(state, *args)  # type: ignore[attr-defined]
        record, start = Record(pairs), state[1] - 1
        record.location = Location(file, text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start))
        if len(record) < len(pairs):
            record.fail(f"the field {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
        return record, end

    # Only the scanner that is written in Python lets a decoder see positions.
    decoder.parse_object = parse_object  # type: ignore[attr-defined]
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        location = Location(file, error.lineno, error.colno)
        raise ParseError(f"it is not valid JSON: {error.msg}", location=location) from None
    except (RecursionError, ValueError):
        problem = "the JSON is nested too deeply, or has too long a number"
        raise ParseError(problem, location=Location(str(path))) from None
