"""The journal record that vouches for a checkpoint in the checkpoints topic."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field


class RecordId(NamedTuple):
    """A journal record's offset and key. A copy of the journal keeps the key, not the offset."""

    offset: int
    key: bytes


class SharedCheckpoint(BaseModel):
    """A statement that a worker has shared what the base `model` learned up to `last_record`.

    It changes nothing that is learned. `first_part` is an offset in the checkpoints topic.
    """

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    format: int = 1
    type: Literal["checkpoint"] = "checkpoint"
    model: str
    revision: int  # of the learning code
    last_record: RecordId
    sha256: str  # of all its parts, joined
    first_part: int = Field(ge=0)
    parts: int = Field(gt=0)
    time: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def position(self) -> int:
        """The offset of the first journal record that it lacks."""
        return self.last_record.offset + 1
