"""Recent predictions by ticket id, in SQLite. It holds no ticket text.

Few predictions are ever looked up, so they lie in compressed blocks and only their ids are rows.
"""

import sqlite3
import time
from ast import literal_eval
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, groupby, repeat
from pathlib import Path
from typing import NamedTuple, cast

import lz4.frame
import orjson
from pydantic import TypeAdapter, ValidationError

from schemas.messages import Prediction
from worker.kafka.interface import Offsets, Records

LAYOUT = 2  # in the file's name, so that a release with other tables builds its own

# A block is of one partition, and `position` is its last offset. A prediction's number is its
# block's times _LINES, plus its line. A rollback journal writes a new page once, a log twice.
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -16000;
CREATE TABLE IF NOT EXISTS blocks (block INTEGER PRIMARY KEY, part INT, position INT, lines BLOB);
CREATE TABLE IF NOT EXISTS numbers (id TEXT, number INT, PRIMARY KEY (id, number)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS audited (number INTEGER PRIMARY KEY, id TEXT);
CREATE TABLE IF NOT EXISTS labelled (id TEXT, field TEXT, PRIMARY KEY (id, field)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS positions (part INT PRIMARY KEY, position INT);
"""
_LINES = 512
_VERSIONS = 16  # how many of an id's predictions feedback can be joined with
_AMONG = "id IN (SELECT value FROM json_each(?))"
_PREDICTION = TypeAdapter(Prediction)
_AUDITED = b'"audit":true}'  # how such a prediction ends, which saves parsing them all
_SAVE_SECONDS = 5
_AUDITS_ASKED, _AUDITS_ANSWERED = 20, 0.8


class CachedPrediction(NamedTuple):
    """A prediction from the cache."""

    number: int  # in order of arrival
    prediction: Prediction


class PredictionCache:
    """The predictions that were read, and which of their tickets a person has labelled."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)
        self.positions: Offsets = dict(self._db.execute("SELECT part, position FROM positions"))
        self._save_at = 0.0

    def add(self, records: Records, positions: Offsets) -> None:
        if not (all(records.keys) and all(records.values)):
            records = Records.of(records.topic, (r for r in records if r.key and r.value))
        if records:
            self._add_blocks(list(_blocks(records)))
        if positions != self.positions:
            # In the blocks' own transaction: on a full disk, SQLite may roll that back.
            self._db.executemany("REPLACE INTO positions VALUES (?, ?)", positions.items())
            self.positions = positions
        if time.monotonic() > self._save_at:
            self._save()

    def find(self, ids: Collection[str]) -> dict[str, CachedPrediction]:
        """Each ticket's latest prediction."""
        return {id_: history[-1] for id_, history in self.history(ids).items()}

    def history(self, ids: Collection[str]) -> dict[str, list[CachedPrediction]]:
        """Each ticket's latest few predictions, oldest first. An id may be sent more than once."""
        by_block, found = defaultdict(list), defaultdict(list)
        for id_, numbers in self._numbers(ids).items():
            for number in sorted(numbers):
                by_block[number // _LINES].append((id_, number))
        for block, wanted in sorted(by_block.items()):
            lines = self._lines(block, [number % _LINES for _, number in wanted])
            for (id_, number), line in zip(wanted, lines, strict=True):
                with suppress(ValidationError):  # someone else wrote it to the topic
                    prediction = _PREDICTION.validate_json(line)
                    found[id_].append(CachedPrediction(number, prediction))
        return dict(found)

    def missing(self, ids: set[str]) -> set[str]:
        return ids - self._numbers(ids).keys()

    def mark_labelled(self, fields: Sequence[tuple[str, str]]) -> None:
        self._insert("labelled", ((_name(id_), field) for id_, field in fields))

    def is_labelled(self, ticket_id: str, field: str) -> bool:
        query = "SELECT 1 FROM labelled WHERE id = ? AND field = ?"
        return bool(self._db.execute(query, (_name(ticket_id), field)).fetchone())

    def audits_are_answered(self, before: int, being_labelled: Collection[str] = ()) -> bool:
        """Whether people labelled nearly all the audited tickets that came just before this one.

        A team that ignores audits still reports its mistakes, and those are no random sample.
        """
        asked = self._db.execute(
            """SELECT id, EXISTS (SELECT 1 FROM labelled WHERE labelled.id = audited.id)
               FROM audited WHERE number < ?
               AND EXISTS (SELECT 1 FROM numbers WHERE numbers.id = audited.id)
               ORDER BY number DESC LIMIT ?""",
            (before, _AUDITS_ASKED),
        ).fetchall()
        answered = sum(labelled or _id(name) in being_labelled for name, labelled in asked)
        return bool(asked) and answered >= _AUDITS_ANSWERED * len(asked)

    def forget(self, ids: Collection[str]) -> None:
        if not ids:
            return
        for table in ("numbers", "labelled"):
            self._db.execute(f"DELETE FROM {table} WHERE {_AMONG}", (_json(map(_name, ids)),))

    def prune(self, starts: Offsets) -> None:
        """Keep no more than the topic does, to the block."""
        # A partition's blocks are in order, so the scan can stop at the first that stays.
        query = """DELETE FROM blocks WHERE part = :part AND position < :start AND block < (
                       SELECT coalesce(min(block), 1e19) FROM blocks
                       WHERE part = :part AND position >= :start)"""
        expired = [{"part": part, "start": start} for part, start in starts.items() if start]
        if self._db.executemany(query, expired).rowcount > 0:
            for table in ("numbers", "audited"):
                self._db.execute(
                    f"DELETE FROM {table} WHERE number / {_LINES} NOT IN (SELECT block FROM blocks)"
                )
            self._db.execute("DELETE FROM labelled WHERE id NOT IN (SELECT id FROM numbers)")

    def close(self) -> None:
        try:
            self._save()
        finally:
            self._db.close()

    def _add_blocks(self, blocks: Sequence[Records]) -> None:
        """It takes few statements, since each waits for the interpreter's lock when it ends.

        SQLite takes the rows out of JSON itself, and meanwhile other threads can run.
        """
        ((first,),) = self._db.execute("SELECT coalesce(max(block), 0) + 1 FROM blocks")
        rows, names = [], []
        audited: list[tuple[int, str]] = []
        for block, records in enumerate(blocks, first):
            keys, values = cast(tuple[Sequence[bytes], ...], (records.keys, records.values))
            lines = b"\n".join(map(bytes.replace, values, repeat(b"\n"), repeat(b" ")))
            packed = lz4.frame.compress(lines, block_checksum=True)
            rows.append((block, records.partitions[0], records.offsets[-1], packed))
            names.append(list(map(repr, keys)))
            flags = map(bytes.endswith, values, repeat(_AUDITED))
            audited += compress(enumerate(names[-1], block * _LINES), flags)
        self._db.executemany("INSERT INTO blocks VALUES (?, ?, ?, ?)", rows)
        self._db.execute(
            f"""REPLACE INTO numbers SELECT line.value, (? + block.key) * {_LINES} + line.key
                FROM json_each(?) AS block, json_each(block.value) AS line""",
            (first, _json(names)),
        )
        self._insert("audited", audited)

    def _insert(self, table: str, pairs: Iterable[tuple[object, object]]) -> None:
        if rows := list(pairs):
            columns = "json_extract(value, '$[0]'), json_extract(value, '$[1]')"
            query = f"REPLACE INTO {table} SELECT {columns} FROM json_each(?)"
            self._db.execute(query, (_json(rows),))

    def _lines(self, block: int, wanted: Sequence[int]) -> list[bytes]:
        try:
            ((packed,),) = self._db.execute("SELECT lines FROM blocks WHERE block = ?", (block,))
            lines = lz4.frame.decompress(packed).split(b"\n")
            return [lines[line] for line in wanted]
        except (RuntimeError, ValueError, IndexError) as error:
            damage = sqlite3.DatabaseError("a block is missing or fails its checksum")
            damage.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise damage from error

    def _numbers(self, ids: Collection[str]) -> dict[str, list[int]]:
        named = {_name(id_): id_ for id_ in ids}
        query = """SELECT value, (SELECT json_group_array(number) FROM (
                       SELECT number FROM numbers WHERE id = value ORDER BY number DESC LIMIT ?))
                   FROM json_each(?)"""
        rows = self._db.execute(query, (_VERSIONS, _json(named))) if named else ()
        return {named[name]: orjson.loads(numbers) for name, numbers in rows if numbers != "[]"}

    def _save(self) -> None:
        self._db.commit()
        self._save_at = time.monotonic() + _SAVE_SECONDS


def _blocks(records: Records) -> Iterator[Records]:
    end = 0
    for _, run in groupby(records.partitions):
        start, end = end, end + len(list(run))
        for first in range(start, end, _LINES):
            yield records[first : min(first + _LINES, end)]


def _id(name: str) -> str:
    """The inverse of `_name`."""
    return bytes(literal_eval(name)).decode(errors="replace")


def _name(id_: str) -> str:
    """A key spelled in ASCII, which passes through JSON and SQLite whatever bytes it has."""
    return repr(id_.encode())


def _json(values: Iterable[object]) -> str:
    return orjson.dumps(list(values)).decode()
