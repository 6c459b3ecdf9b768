"""The journal's records: labelled examples, and the commands that operators give.

This is a stored format. A reader refuses a record whose `format` is newer than its own, so
anything that older readers would get wrong needs a new number.
"""

import hashlib
import uuid
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

import orjson
from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from schemas.errors import UserError
from schemas.messages import Decision, Label, Labels, Reason, Source
from schemas.names import is_within, same_labels
from schemas.shared_checkpoint import SharedCheckpoint

FORMAT = 2  # the newest that this release reads. A record has the oldest that suits it

Nonce = Annotated[str, Field(pattern=r"^[0-9a-z]+$")]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    format: int = 1


class Served(BaseModel):
    """What was predicted for one field of the ticket."""

    labels: list[str]
    decision: Decision
    reason: Reason | None = None
    certainty: FiniteFloat | None = None  # as in the prediction
    parent: "Served | None" = None

    def may_have_written(self, labels: list[str]) -> bool:
        """Whether write-back could have set these labels: the answer, or a parent that routed it.

        Nothing is written for a review, so there our label is a person's own choice.
        """
        if self.decision == "auto":
            return same_labels(labels, self.labels)
        if not (self.parent and self.parent.decision == "auto" and len(labels) == 1):
            return False
        return any(is_within(parent, labels[0]) for parent in self.parent.labels)


class Example(_Record):
    """A ticket with the labels that a person gave it."""

    type: Literal["example"] = "example"
    id: str
    text: dict[str, str]
    labels: dict[str, Labels]
    time: AwareDatetime
    origin: Source  # the feedback record; it orders events that have the same time
    agent: str | None = None
    source: Source | None = None
    served: dict[str, Served] = {}
    served_by: str | None = None  # the start of the base model's content hash
    served_at: int | None = None  # the prediction's `time`
    audit: bool = False  # the ticket is from a random sample that people label, right or wrong
    audit_rate: float | None = None  # the share of tickets that were in that sample
    # The ticket was chosen because it teaches much, so it is no evidence of precision.
    typical: bool = Field(False, exclude_if=lambda typical: not typical)
    vectors: dict[str, bytes] = {}  # by encoder checksum, so that replaying encodes nothing


class DecisionCount(NamedTuple):
    """How many tickets got one answer. `label` is the first, if the answer has several."""

    served_by: str
    field: str
    label: str
    certainty: FiniteFloat
    routed: bool
    tickets: PositiveInt


class CountedUpTo(NamedTuple):
    """How much of one partition of the predictions topic has been counted."""

    end: int = 0
    until: int = -1

    def covers(self, offset: int, time: int) -> bool:
        """A low offset with a later time is new: the topic was made again, as after a restore."""
        return offset < self.end and time <= self.until


class CountedSpan(BaseModel):
    """The predictions of one partition from offset `first` up to `end`, and their `time`s."""

    partition: int
    first: int
    end: int
    since: int
    until: int
    counts: list[DecisionCount]
    parent_counts: list[DecisionCount] = Field([], exclude_if=lambda counts: not counts)


class DecisionCounts(_Record):
    """Counts of the answers that were served. A span that overlaps an earlier one is ignored."""

    type: Literal["counts"] = "counts"
    spans: list[CountedSpan]


class Promote(_Record):
    """A command to serve the model with this content hash. Only the first `bootstrap` counts."""

    type: Literal["promote"] = "promote"
    model: str = Field(pattern=r"^[0-9a-f]{64}$")
    location: str
    bootstrap: bool = False
    nonce: Nonce = Field(default_factory=lambda: uuid.uuid4().hex)
    time: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class Rollback(_Record):
    """A command to undo the promotion with this nonce."""

    type: Literal["rollback"] = "rollback"
    promotion: str


class Shadow(_Record):
    """A command to run this model beside the served one. It learns and answers, but routes nothing.

    Without a model, it stops the shadow.
    """

    type: Literal["shadow"] = "shadow"
    model: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")
    location: str = ""
    time: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class Declare(_Record):
    """A command to accept a new label from its first ticket, or to bring back a retired one."""

    type: Literal["declare"] = "declare"
    field: str
    label: Label
    # It is learned like a ticket, so that the label can be suggested before any has it.
    description: str = Field("", exclude_if=lambda text: not text)


class Rename(_Record):
    """A command to rename a label. If the new name is a label too, the two are merged."""

    type: Literal["rename"] = "rename"
    field: str
    label: Label
    to: Label


class Retire(_Record):
    """A command to stop giving and learning a label."""

    type: Literal["retire"] = "retire"
    field: str
    label: Label


class Split(_Record):
    """A statement that, from `time` on, some of the tickets that had `label` belong to `to`."""

    type: Literal["split"] = "split"
    field: str
    label: Label
    to: Label
    time: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class SetPrecision(_Record):
    """A command to route one label at its own precision, or with None at the field's again."""

    format: int = 2  # an older release would route the label at the wrong precision
    type: Literal["precision"] = "precision"
    field: str
    label: Label
    precision: float | None = Field(None, gt=0, lt=1)


class Pause(_Record):
    """A command to stop learning. Examples are still journalled."""

    type: Literal["pause"] = "pause"


class Resume(_Record):
    """A command to learn again, starting with the examples of the pause."""

    type: Literal["resume"] = "resume"


class _Selection(_Record):
    """A command about the earlier examples that meet every condition given."""

    agent: str | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None

    def covers(self, example: Example) -> bool:
        return (
            self.agent in (None, example.agent)
            and (self.since is None or example.time >= self.since)
            and (self.until is None or example.time < self.until)
        )


class Retract(_Selection):
    """A command to unlearn the earlier examples that meet every condition given.

    Feedback from before it was `issued` is earlier too, even if it is journalled late or again.
    """

    type: Literal["retract"] = "retract"
    issued: AwareDatetime | None = None


class Release(_Selection):
    """A command to learn the earlier examples that meet every condition given, even if held."""

    type: Literal["release"] = "release"
    field: str | None = None
    label: Label | None = None


class Erase(_Record):
    """A command to forget a ticket permanently. `ticket` is its `ticket_hash`."""

    type: Literal["erase"] = "erase"
    ticket: str = Field(pattern=r"^[0-9a-f]{32}$")


class Undo(_Record):
    """A command to unlearn one example: the one in which `agent` labelled a ticket at `time`."""

    format: int = 2  # an older release would go on teaching the example
    type: Literal["undo"] = "undo"
    ticket: str = Field(pattern=r"^[0-9a-f]{32}$")  # its `ticket_hash`
    field: str
    labels: Labels
    agent: str
    time: AwareDatetime


class Mark(_Record):
    """A named point in the journal, which a retrained model refers to. It survives copying."""

    type: Literal["mark"] = "mark"
    nonce: Nonce = Field(default_factory=lambda: uuid.uuid4().hex)


class Claim(_Record):
    """The deployment that owns the topic `journal`. The first counts, until one `replaces` it."""

    type: Literal["claim"] = "claim"
    journal: str
    group: str
    documents: str
    predictions: str
    replaces: bool = False


class Restore(_Record):
    """The start or the end of restoring a backup. No worker may start between the two."""

    type: Literal["restore"] = "restore"
    finished: bool


class WriteBackAccount(_Record):
    """The account that `write-back` uses. Its edits before `until` are not a person's labels."""

    type: Literal["write_back_account"] = "write_back_account"
    account: str
    until: AwareDatetime


LabelCommand = Declare | Rename | Retire
Command = (
    Promote
    | Rollback
    | Shadow
    | Split
    | LabelCommand
    | SetPrecision
    | Pause
    | Resume
    | Retract
    | Release
    | Erase
    | Undo
    | Mark
    | Claim
    | Restore
    | WriteBackAccount
    | SharedCheckpoint
)
Entry = Example | DecisionCounts | Command
ModelEntry = Example | DecisionCounts | LabelCommand | SetPrecision  # applied to a model in turn

ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])
EXAMPLE_KEY = b"example:"


def ticket_hash(ticket_id: str) -> str:
    return hashlib.blake2b(ticket_id.encode(), digest_size=16).hexdigest()


def ticket_number(hash_: str) -> int:
    """The first 64 bits of a `ticket_hash`, which name a ticket in memory."""
    return int(hash_[:16], 16)


def example_hash(example: Example) -> str:
    """A short name for one example, which is the same in a copy of the journal."""
    facts = orjson.dumps([example.id, example.time.timestamp(), example.labels])
    return hashlib.blake2b(facts, digest_size=8).hexdigest()


def encode(entry: Entry) -> tuple[bytes, bytes]:
    """A key and a value. Keys never repeat, so compaction removes only what a tombstone names."""
    return f"{entry.type}:{uuid.uuid4().hex}".encode(), ENTRY.dump_json(entry, exclude_none=True)


def decode(value: bytes) -> Entry | None:
    """None if the record is unreadable, which every worker will find alike."""
    try:
        entry = ENTRY.validate_json(value)
    except ValidationError:
        entry = None
    version = entry.format if entry else _stated_format(value)
    if version > FORMAT:
        raise UserError(
            f"the journal has a record in format {version}, and this release reads format "
            f"{FORMAT}: upgrade streamlabel"
        )
    return entry


def _stated_format(value: bytes) -> int:
    try:
        return int(orjson.loads(value)["format"])
    except (ValueError, TypeError, LookupError):
        return FORMAT
