"""JSON whose objects remember where they stand, so that an error in a field can name its line."""

from __future__ import annotations

import bisect
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

from opc.errors import Location, ParseError, SourceFile
from opc.frontends.source import Source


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


def read_json(path: Path, most_entries: int) -> Any:
    text = Source.at(path).text()
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
    file, decoder = (
        SourceFile.holding(str(path), text),
        json.JSONDecoder(object_pairs_hook=list, parse_float=_number),
    )

    def parse_object(state: tuple[str, int], *args: Any) -> tuple[Record, int]:
        pairs, end = json.decoder.JSONObject(state, *args)  # type: ignore[attr-defined]
        record, start = Record(pairs), state[1] - 1
        line = bisect.bisect(line_starts, start)
        record.location = Location(file, line, start - line_starts[line - 1] + 1)
        if len(record) < len(pairs):
            record.fail(f"the field {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
        return record, end

    # Only the scanner that is written in Python lets a decoder see positions.
    decoder.parse_object = parse_object  # type: ignore[attr-defined]
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        # The built-in scanner is much faster, and is enough to count.
        if isinstance(plain := json.loads(text), list) and len(plain) > most_entries:
            problem = f"the file has {len(plain)} entries, and the limit is {most_entries}"
            raise ParseError(problem, code="case", location=Location(str(path)))
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        location = Location(file, error.lineno, error.colno)
        raise ParseError(f"it is not valid JSON: {error.msg}", location=location) from None
    except (RecursionError, ValueError):
        problem = "the JSON is nested too deeply, or has too long a number"
        raise ParseError(problem, location=Location(str(path))) from None
