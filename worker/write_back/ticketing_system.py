"""A ticketing system as its mapping describes it: read a label field, add labels, remove one."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from schemas.errors import InvalidMessage, UserError
from schemas.settings.vendor import Api, WriteRequest
from worker.reading.queries import holds
from worker.write_back.client import Client, RateLimited, Reply, TryAgain
from worker.write_back.templates import evaluate, fill_body, fill_path, id_parts

Sleep = Callable[[float], None]  # it raises when the process is stopping

_GONE = (404, 410)
_CONFLICT = (409, 412)


class TicketGone(Exception):
    """The ticket was deleted, or our account may not see it."""


class Conflict(Exception):
    """A conditional update that was refused, because the ticket changed after it was read."""


class Change(NamedTuple):
    """One edit of a label field, from the ticket's history."""

    actor: str
    added: list[str]
    removed: list[str]


class FieldState(NamedTuple):
    """One label field of one ticket, as just read. `changes` are oldest first.

    `replies` has the system's answers under `ticket` and `history`, for the writes to refer to.
    """

    ticket_id: str
    field: str
    labels: list[str]
    changes: list[Change]
    closed: bool
    replies: dict[str, Any]


class TicketingSystem:
    """The operations that write-back needs. Several threads may share it.

    A read waits for a rate limit to end. A write raises `RateLimited` instead, since the ticket
    must be read again after any wait. All may raise `TryAgain`, and `InvalidMessage` if refused.
    """

    def __init__(self, api: Api, client: Client, sleep: Sleep) -> None:
        self._api, self._client, self._sleep = api, client, sleep
        self._written_at = deque[float](maxlen=api.writes_per_minute or 0)  # the latest writes

    def account(self) -> str:
        """Our account's name. Raises `UserError` if the credential is not accepted."""
        request = self._api.account
        reply = self._get(request.path)
        if reply.status == 403:
            raise UserError(self._client.bad_credential(reply.error or ""))
        if reply.error or reply.body is None:
            raise UserError(
                f"{self._client.url} does not answer as the preset expects "
                f"({reply.error or 'not JSON'} for {request.path}): check write_back.url"
            )
        name = evaluate(request.name, "", reply.body)
        if not holds(name):
            raise UserError(self._client.bad_credential("it names no account for it"))
        return str(name)

    def history(self, ticket_id: str, field: str) -> Any:
        """The reply to the history request. None if there is none, or if we may not read it."""
        if not self._api.history:
            return None
        reply = self._get(self._path(self._api.history, ticket_id, field))
        return None if reply.error else reply.body

    def ticket(self, ticket_id: str, field: str) -> Any:
        """The reply to the ticket request. Raises `TicketGone`."""
        reply = self._get(self._path(self._api.ticket, ticket_id, field))
        if reply.error:
            self.account()  # some systems answer a revoked credential with 403 or 404
            if reply.status in _GONE:
                raise TicketGone
            raise InvalidMessage("refused", f"reading the ticket was refused with {reply.error}")
        if reply.body is None:
            raise TryAgain(f"{self._client.url} did not answer in JSON", outage=False)
        return reply.body

    def read(self, ticket_id: str, field: str, history: Any) -> FieldState:
        replies = {"ticket": self.ticket(ticket_id, field), "history": history}
        labels = evaluate(self._api.labels, field, replies)
        if labels is None:
            raise InvalidMessage(
                "no_such_field", f"the ticket has no field {field}; see input.label_fields"
            )
        changes = [
            Change(str(change["actor"]), _names(change["added"]), _names(change["removed"]))
            for change in evaluate(self._api.changes, field, replies) or ()
        ]
        closed = holds(evaluate(self._api.closed, field, replies))
        return FieldState(ticket_id, field, _names(labels), changes, closed, replies)

    def wait_for_write_slot(self) -> None:
        """Keep to the system's rate of writes. Call it before the read that a write relies on."""
        while len(self._written_at) == self._api.writes_per_minute:
            seconds = self._written_at[0] + 60 - time.monotonic()
            if seconds <= 0:
                return
            self._sleep(seconds)

    def add(self, state: FieldState, labels: list[str]) -> None:
        """Add labels to the field. In a field that holds one value, this replaces it."""
        if not self._write(self._api.add, state, {"labels": labels}):
            raise InvalidMessage("refused", f"the mapping cannot set these labels in {state.field}")

    def remove(self, state: FieldState, label: str) -> None:
        """Remove one of the field's labels, if the mapping says how."""
        ids = state.labels
        if self._api.label_ids:
            ids = _names(evaluate(self._api.label_ids, state.field, state.replies))
        label_id = ids[state.labels.index(label)]
        self._write(self._api.remove, state, {"label": label, "label_id": label_id})

    def _write(
        self, requests: Sequence[WriteRequest], state: FieldState, given: dict[str, Any]
    ) -> bool:
        """Send the first request that applies. False if none does."""
        scope, field = state.replies | given, state.field
        request = next((r for r in requests if holds(evaluate(r.when, field, scope))), None)
        if request is None:
            return False
        path = self._path(request.path, state.ticket_id, field, **given)
        body = fill_body(request.body, field, scope) if request.body else None
        self._written_at.append(time.monotonic())
        reply = self._client.send(request.method, path, body)
        if reply.status in _CONFLICT:
            raise Conflict
        if reply.error:
            self.ticket(state.ticket_id, field)  # raises if the ticket has just been deleted
            raise InvalidMessage("refused", f"setting {field} was refused with {reply.error}")
        return True

    def _path(self, template: str, ticket_id: str, field: str, **more: Any) -> str:
        return fill_path(template, {**id_parts(self._api, ticket_id), "field": field, **more})

    def _get(self, path: str) -> Reply:
        while True:
            self._sleep(self._client.paused_until - time.monotonic())
            try:
                return self._client.send("GET", path)
            except RateLimited:
                continue


def _names(value: Any) -> list[str]:
    """Systems write an unset field as null, as an empty string or as an empty list."""
    items = value if isinstance(value, list) else [value]
    return [str(item) for item in items if item is not None and str(item).strip()]
