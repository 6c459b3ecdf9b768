"""Checks a request's bearer token or webhook signature. Every comparison takes constant time."""

import base64
import hmac
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from fastapi import HTTPException

from schemas.settings.vendor import Signature

_TIMESTAMP_SECONDS = 300  # how far a signed timestamp may be from our clock


def unauthorized(why: str = "send web.token as `Authorization: Bearer TOKEN`") -> HTTPException:
    return HTTPException(401, why, headers={"WWW-Authenticate": "Bearer"})


class Token:
    """The token that gives access to every route."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()

    def is_in(self, headers: Mapping[str, str]) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(_sent(given), self._token)

    def matches(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self._token)

    def derived_key(self, purpose: str) -> str:
        """A key for signing, from which the token cannot be found."""
        return hmac.digest(self._token, purpose.encode(), "sha256").hex()

    def require(self, headers: Mapping[str, str]) -> None:
        if not self.is_in(headers):
            raise unauthorized()


class WebhookSignature:
    """A vendor's signature scheme, with the secret that we share with that vendor."""

    def __init__(self, scheme: Signature, secret: str) -> None:
        self._scheme, self._secret = scheme, secret.encode()

    def check_headers(self, headers: Mapping[str, str]) -> None:
        """Refuse what can be refused before the body is read."""
        scheme = self._scheme
        if scheme.header not in headers:
            raise unauthorized(f"the request has neither {scheme.header} nor the token")
        if scheme.timestamp_header:
            sent_at = _seconds(headers.get(scheme.timestamp_header, ""))
            if sent_at is None or abs(time.time() - sent_at) > _TIMESTAMP_SECONDS:
                raise unauthorized(
                    f"{scheme.timestamp_header} must be within {_TIMESTAMP_SECONDS} seconds of now"
                )

    def check_body(self, headers: Mapping[str, str], body: bytes) -> None:
        scheme = self._scheme
        timestamp = _sent(headers[scheme.timestamp_header]) if scheme.timestamp_header else b""
        digest = hmac.digest(self._secret, timestamp + body, "sha256")
        encoded = digest.hex().encode() if scheme.encoding == "hex" else base64.b64encode(digest)
        if not hmac.compare_digest(_sent(headers[scheme.header]), scheme.prefix.encode() + encoded):
            raise unauthorized(f"{scheme.header} does not match the body and web.webhook_secret")


def _sent(header: str) -> bytes:
    """The bytes that the client sent, which the framework has decoded as Latin-1."""
    return header.encode("latin-1").strip()


def _seconds(timestamp: str) -> float | None:
    """A timestamp is Unix seconds or ISO 8601."""
    try:
        if timestamp.isdigit():
            return float(timestamp)
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
