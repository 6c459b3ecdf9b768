"""Recent predictions by ticket id, in SQLite. It holds no ticket text."""

import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from schemas.messages import Prediction
from worker.clients.interface import Offsets, Records

# Nearly every page is new, and a rollback journal writes those once where a log would twice.
# `audit` goes by how an audited prediction ends, which saves parsing them all.
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -8000;
CREATE TABLE IF NOT EXISTS predictions (
    id BLOB, value BLOB, part INT, position INT,
    audit AS (substr(value, -13) = CAST('"audit":true}' AS BLOB))
);
CREATE INDEX IF NOT EXISTS by_id ON predictions (id);
CREATE INDEX IF NOT EXISTS audited ON predictions (audit) WHERE audit = 1;
CREATE TABLE IF NOT EXISTS labelled (id BLOB, field TEXT, PRIMARY KEY (id, field)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS positions (part INT PRIMARY KEY, position INT);
"""
_PREDICTION = TypeAdapter(Prediction)
# Many rows go in one statement, because each statement has to win the interpreter's lock back.
_ROWS_AT_ONCE = 1024
_SAVE_SECONDS = 5
_AUDITS_ASKED, _AUDITS_ANSWERED = 20, 0.8


class Cached(NamedTuple):
    number: int  # in order of arrival
    prediction: Prediction


class Cache:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)
        self.positions: Offsets = dict(self._db.execute("SELECT part, position FROM positions"))
        self._save_at = 0.0

    def add(self, records: Records, positions: Offsets) -> None:
        columns = records.keys, records.values, records.partitions, records.offsets
        self._many(
            "INSERT INTO predictions SELECT * FROM (VALUES {}) WHERE column2 > x''", *columns
        )
        self.positions = positions
        if time.monotonic() > self._save_at:
            self._save()

    def find(self, ids: Collection[str]) -> dict[str, Cached]:
        """Each ticket's latest prediction."""
        query = "SELECT id, max(rowid), value FROM predictions WHERE id IN ({}) GROUP BY id"
        found = {}
        for key, number, value in self._many(query, _keys(ids)):
            try:
                found[key.decode()] = Cached(number, _PREDICTION.validate_json(value))
            except ValidationError:
                continue  # someone else wrote it to the topic
        return found

    def missing(self, ids: set[str]) -> set[str]:
        query = "SELECT id FROM predictions WHERE id IN ({})"
        return ids - {key.decode() for (key,) in self._many(query, _keys(ids))}

    def mark_labelled(self, fields: Sequence[tuple[str, str]]) -> None:
        ids, names = _keys(id_ for id_, _ in fields), [name for _, name in fields]
        self._many("INSERT OR IGNORE INTO labelled VALUES {}", ids, names)

    def is_labelled(self, ticket_id: str, field: str) -> bool:
        query = "SELECT 1 FROM labelled WHERE id = ? AND field = ?"
        return bool(self._db.execute(query, (ticket_id.encode(), field)).fetchone())

    def audits_are_answered(self, before: int) -> bool:
        """Whether people labelled nearly all the audited tickets that came just before this one.

        A team that ignores the flag still reports its mistakes, and those are no random sample.
        """
        ((share,),) = self._db.execute(
            """SELECT avg(EXISTS (SELECT 1 FROM labelled WHERE labelled.id = asked.id))
               FROM (SELECT id FROM predictions WHERE audit = 1 AND rowid < ?
                     ORDER BY rowid DESC LIMIT ?) AS asked""",
            (before, _AUDITS_ASKED),
        )
        return share is not None and share >= _AUDITS_ANSWERED

    def forget(self, ids: Collection[str]) -> None:
        for table in ("predictions", "labelled"):
            self._many(f"DELETE FROM {table} WHERE id IN ({{}})", _keys(ids))

    def prune(self, starts: Offsets) -> None:
        """Keep no more than the topic does."""
        # A partition's rows are in order, so the scan can stop at the first that stays.
        query = """DELETE FROM predictions WHERE part = :part AND position < :start AND rowid < (
                       SELECT coalesce(min(rowid), 1e19) FROM predictions
                       WHERE part = :part AND position >= :start)"""
        expired = [{"part": part, "start": start} for part, start in starts.items() if start]
        if self._db.executemany(query, expired).rowcount > 0:
            self._db.execute("DELETE FROM labelled WHERE id NOT IN (SELECT id FROM predictions)")

    def close(self) -> None:
        try:
            self._save()
        finally:
            self._db.close()

    def _save(self) -> None:
        self._db.executemany("REPLACE INTO positions VALUES (?, ?)", self.positions.items())
        self._db.commit()
        self._save_at = time.monotonic() + _SAVE_SECONDS

    def _many(self, statement: str, *columns: Sequence[Any]) -> list[Any]:
        """Rows go in chunks whose sizes are powers of two, so that few statements are prepared."""
        results: list[Any] = []
        rows = zip(*columns, strict=True)
        left, marks = len(columns[0]), f"({','.join('?' * len(columns))})"
        while left:
            size = min(_ROWS_AT_ONCE, 1 << left.bit_length() - 1)
            values = list(chain.from_iterable(islice(rows, size)))
            results += self._db.execute(statement.format(",".join([marks] * size)), values)
            left -= size
        return results


def _keys(ids: Iterable[str]) -> list[bytes]:
    return [id_.encode() for id_ in ids]
