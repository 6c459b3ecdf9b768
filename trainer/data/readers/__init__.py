"""Exports as tables. A file's format is recognised by its content."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from schemas.errors import UserError
from trainer.data.readers.grid import delimited, spreadsheet
from trainer.data.readers.opening import TextFile, open_bytes
from trainer.data.readers.records import FASTTEXT_LABEL, from_fasttext, from_json
from trainer.data.readers.table import Table

_JSON = re.compile(r'\{\s*["}]|\[\s*[\[\]{"]')


@contextmanager
def open_table(
    path: Path, wanted: Sequence[str], encoding: str | None = None, notes: list[str] | None = None
) -> Iterator[Table]:
    """A file as a table. What the user should know of how it is read is added to `notes`.

    The wanted columns show which row is the header, and which sheet or list has the data.
    """
    try:
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is a folder or a pipe, not a file")
        table = _recognise(path, wanted, encoding, [] if notes is None else notes)
        if not table.names:
            raise UserError(f"{path} has no rows")
        yield table
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _recognise(path: Path, wanted: Sequence[str], encoding: str | None, notes: list[str]) -> Table:
    with open_bytes(path) as raw:
        magic = raw.read(4)
    if magic == b"PAR1":
        from trainer.data.readers.parquet import Parquet

        return Parquet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return spreadsheet(path, wanted)
    file = TextFile(path, encoding)
    notes += file.notes
    head = list(islice(filter(None, map(str.strip, file)), 20))
    if not head:
        raise UserError(f"{path} has no rows")
    if _JSON.match("".join(head[:2])) or {".json", ".jsonl", ".ndjson"} & set(path.suffixes):
        return from_json(file, head, wanted)
    labelled = [FASTTEXT_LABEL.search(line) is not None for line in head]
    has_header = not any(labelled[:1]) and {".csv", ".tsv"} & set(path.suffixes)
    if any(labelled) and not has_header:
        return from_fasttext(file)
    return delimited(file, wanted)
