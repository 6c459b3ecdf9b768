"""Records with named fields: JSON, JSON Lines and fastText's lines."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from classifier.text.values import TooDeepError, parse_json
from schemas.errors import UserError
from trainer.data.readers.annotations import adapter
from trainer.data.readers.nested import Paths, add_paths, value_at
from trainer.data.readers.opening import TextFile
from trainer.data.readers.table import Cells, Record, found

Numbered = Iterator[tuple[int, Record]]

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_SAMPLE = 1000  # records


class Records:
    """A table of records, with a column for each field, nested or not."""

    def __init__(self, records: Callable[[], Numbered], unit: str, wanted: Sequence[str]) -> None:
        self.unit = unit
        adapt = adapter(next(records(), (0, {}))[1])
        self._records = (lambda: ((n, adapt(r)) for n, r in records())) if adapt else records
        self._paths: Paths = {}
        # Records may leave fields out, so a column is missing only if none of them has it.
        check_at = _SAMPLE
        for count, (_, record) in enumerate(self._records(), 1):
            add_paths(self._paths, record)
            if count == check_at:
                if found(list(self._paths), wanted) == len(wanted):
                    break
                check_at *= 2  # each record may bring new keys, and each check reads them all
        self.names: Sequence[str] = list(self._paths)

    def cells(self, names: Sequence[str]) -> Cells:
        paths = [self._paths[name] for name in names]
        if all(len(path) == 1 for path in paths):
            return ((n, list(map(record.get, names))) for n, record in self._records())
        return ((n, [value_at(record, path) for path in paths]) for n, record in self._records())


def from_json(file: TextFile, head: Sequence[str], wanted: Sequence[str]) -> Records:
    """`head` is the first lines that are not blank, stripped."""
    if len(head) > 1 and head[0].endswith("}"):
        return Records(partial(_lines, file), "line", wanted)
    records = _listed(_parse(file, "".join(file), 1), wanted)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise UserError(f"{file.path}, record {number}: not a JSON object")
    return Records(partial(enumerate, records, 1), "record", wanted)


def _listed(document: Any, wanted: Sequence[str]) -> list[Any]:
    """An API wraps its records: `{"tickets": [...], "count": 2}`."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or found(list(document), wanted):
        return [document]
    lists = [v for v in document.values() if v and isinstance(v, list) and isinstance(v[0], dict)]
    return max(
        lists, key=lambda rows: (found(list(rows[0]), wanted), len(rows)), default=[document]
    )


def _lines(file: TextFile) -> Numbered:
    for number, line in enumerate(file, 1):
        if not line.isspace():
            record = _parse(file, line, number)
            if not isinstance(record, dict):
                raise UserError(f"{file.path}, line {number}: not a JSON object")
            yield number, record


def _parse(file: TextFile, text: str, line: int) -> Any:
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise UserError(f"{file.path}, {place}: not valid JSON ({error.msg})") from None
    except TooDeepError:
        raise UserError(f"{file.path}, line {line}: JSON too deep") from None


def from_fasttext(file: TextFile) -> Records:
    def records() -> Numbered:
        for number, line in enumerate(file, 1):
            if line.strip():
                text = " ".join(FASTTEXT_LABEL.sub("", line).split())
                yield number, {"text": text, "label": FASTTEXT_LABEL.findall(line)}

    return Records(records, "line", ())
