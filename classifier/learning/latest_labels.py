"""Each ticket's latest human labels, which is how feedback is learned once and in order."""

import struct
from collections.abc import Container, Sequence
from typing import Self

import orjson

from classifier.learning.control_state import ControlState
from classifier.learning.label_history import LabelHistory, distinct
from schemas.journal import Example
from schemas.names import same_labels

# An event's time, partition and offset. Big-endian, so that the bytes sort as the numbers do.
_STAMP = struct.Struct(">QIQ")
_NUMBER_BYTES = 4
_NO_ENTRY = bytes(_STAMP.size + _NUMBER_BYTES)  # of a ticket whose examples were all retracted

LabelSet = tuple[tuple[str, ...], int]  # labels, and the step of the label history they are from


class LatestLabels:
    """The rule for which examples are news. Replay, `export` and `retrain` all use it.

    It has an entry for every ticket ever labelled, so entries are packed: the stamp of the latest
    event, then the number of its set of labels.
    """

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, bytes]] = {}  # by field, then by ticket id
        # The number of the labels last given, where they were retracted.
        self._unlearned: dict[str, dict[str, int]] = {}
        self._label_sets: list[LabelSet] = []
        self._numbers: dict[LabelSet, int] = {}

    def enter(self, control: ControlState, offset: int, example: Example, field: str) -> str:
        """Record one field of an example, and say what it is.

        It is `erased`, `retracted`, `stale` (a repeat, or older than the ticket's latest),
        `unchanged` or `changed`.
        """
        entries = self._entries.setdefault(field, {})
        unlearned = self._unlearned.setdefault(field, {})
        history = control.label_history(field)
        given = (tuple(example.labels[field]), history.step_at(offset))
        if removal := control.removal(offset, example):
            if removal == "retracted":  # the ticketing system still shows that person's label
                entries.setdefault(example.id, _NO_ENTRY)
                unlearned[example.id] = self._number(given)
            return removal
        stamp = _STAMP.pack(
            max(0, round(example.time.timestamp() * 1e6)),
            example.origin["partition"] % 2**32,
            example.origin["offset"] % 2**64,
        )
        latest = entries.get(example.id, _NO_ENTRY)
        if latest != _NO_ENTRY and stamp <= latest[: _STAMP.size]:
            return "stale"
        unlearned.pop(example.id, None)
        entries[example.id] = stamp + self._number(given).to_bytes(_NUMBER_BYTES)
        if latest != _NO_ENTRY and _same(history, self._label_set(latest), given):
            return "unchanged"
        return "changed"

    def was_last_given(self, ticket_id: str, field: str, labels: Sequence[str]) -> bool:
        """Whether a person last gave one of `tickets` these labels, learned or not."""
        if number := self._unlearned[field].get(ticket_id):
            last_given, _ = self._label_sets[number - 1]
        else:
            last_given, _ = self._label_set(self._entries[field][ticket_id])
        return same_labels(labels, last_given)

    def latest(self, ticket_id: str, field: str) -> Sequence[str] | None:
        """A ticket's latest labels that were not retracted, as they were written."""
        entry = self._entries.get(field, {}).get(ticket_id, _NO_ENTRY)
        return None if entry == _NO_ENTRY else self._label_set(entry)[0]

    def tickets(self, field: str) -> Container[str]:
        """The ids of the tickets that a person has labelled in this field, retracted or not."""
        return self._entries.get(field, {})

    def to_bytes(self) -> bytes:
        """A line of JSON, and then all entries in the order of its ids."""
        ids = {field: list(by_id) for field, by_id in self._entries.items()}
        header = orjson.dumps([self._label_sets, ids, self._unlearned])
        entries = (b"".join(by_id.values()) for by_id in self._entries.values())
        return b"".join([header, b"\n", *entries])

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        latest = cls()
        header, _, packed = stored.partition(b"\n")
        label_sets, ids, latest._unlearned = orjson.loads(header)
        for labels, step in label_sets:
            latest._number((tuple(labels), step))
        entries = struct.iter_unpack(f"{len(_NO_ENTRY)}s", packed)
        for field, field_ids in ids.items():
            pairs = zip(field_ids, entries, strict=False)
            latest._entries[field] = {id_: entry for id_, (entry,) in pairs}
        return latest

    def _label_set(self, entry: bytes) -> LabelSet:
        return self._label_sets[int.from_bytes(entry[_STAMP.size :]) - 1]

    def _number(self, label_set: LabelSet) -> int:
        """Numbers begin at 1, so that no entry equals `_NO_ENTRY`."""
        if label_set not in self._numbers:
            self._label_sets.append(label_set)
            self._numbers[label_set] = len(self._label_sets)
        return self._numbers[label_set]


def _same(history: LabelHistory, earlier: LabelSet, later: LabelSet) -> bool:
    """Whether two sets mean the same labels, whatever was renamed between them."""
    now = later[1]
    meanings = [
        distinct(history.translate(label, step, now) for label in labels)
        for labels, step in (earlier, later)
    ]
    return same_labels(*meanings)
