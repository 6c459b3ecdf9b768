"""Avro and JSON Schema in Schema Registry's framing. Needs the `registry` extra."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer

from classifier.text.values import as_text
from schemas.errors import InvalidMessage, UserError
from schemas.settings.mapping import Registry
from worker.kafka.interface import Unavailable
from worker.reading.decoding import Frame, parse

_TIMEOUT_SECONDS = 5
# The registry's own codes for no such subject, version and schema. A bare 404 may come from a
# proxy, and says nothing about the message.
_NOT_FOUND = {40401, 40402, 40403}


class _Client(SchemaRegistryClient):  # type: ignore[misc]
    """A client that tells the registry's faults from a message's, whoever calls it."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._address = config["url"]

    def get_schema(self, *args: Any, **kwargs: Any) -> Any:
        with self._translate_errors():
            return super().get_schema(*args, **kwargs)

    def get_schema_by_guid(self, *args: Any, **kwargs: Any) -> Any:
        with self._translate_errors():
            return super().get_schema_by_guid(*args, **kwargs)

    def get_version(self, *args: Any, **kwargs: Any) -> Any:
        with self._translate_errors():
            return super().get_version(*args, **kwargs)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        registry = f"the Schema Registry at {self._address}"
        try:
            yield
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                raise
            if error.http_status_code in (401, 403):
                raise UserError(f"{registry} refused the credentials in input.registry") from None
            raise Unavailable(f"{registry} answered HTTP {error.http_status_code}") from None
        except Exception as error:
            raise Unavailable(f"{registry} did not answer: {error}") from None


class RegistryDecoder:
    """A decoder of messages whose schemas are in a Schema Registry. It caches the schemas."""

    def __init__(self, settings: Registry) -> None:
        # The worker does the retrying, so that it can stay in its group and stop when asked.
        config = {"url": settings.url, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
        if settings.password is not None:
            secret = settings.password.get_secret_value()
            config["basic.auth.user.info"] = f"{settings.username}:{secret}"
        if settings.ca_file:
            config["ssl.ca.location"] = str(settings.ca_file)
        try:
            self._client = _Client(config)
        except (OSError, ValueError) as error:
            raise UserError(f"input.registry: {error}") from None
        self._avro = AvroDeserializer(self._client)

    def __call__(self, frame: Frame, payload: bytes) -> Any:
        try:
            kind = self._schema(frame).schema_type or "AVRO"
            if kind == "AVRO":
                # Through JSON, so that times, UUIDs and decimals are the strings a mapping expects.
                return orjson.loads(orjson.dumps(self._avro(frame.data + payload), _json_value))
        except (UserError, Unavailable):
            raise
        except SchemaRegistryError:
            detail = f"the registry lacks schema id {frame.schema_id}, or one that it refers to"
            raise InvalidMessage("unknown_schema", detail) from None
        except Exception:  # damaged Avro fails in many ways
            detail = f"it does not fit Avro schema id {frame.schema_id}"
            raise InvalidMessage("not_avro", detail) from None
        if kind != "JSON":
            detail = f"schema id {frame.schema_id} is {kind}, which is not read"
            raise InvalidMessage("unknown_schema", detail)
        return parse(payload)

    def _schema(self, frame: Frame) -> Any:
        if isinstance(frame.schema_id, int):
            return self._client.get_schema(frame.schema_id)
        return self._client.get_schema_by_guid(frame.schema_id)


def _json_value(value: object) -> str:
    """What JSON has no type for. Bytes are in Base64, as Kafka Connect writes them."""
    return b64encode(value).decode() if isinstance(value, bytes) else as_text(value)
