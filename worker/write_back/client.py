"""HTTP requests to the ticketing system: the credential, rate limits, and what a status means."""

import base64
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import orjson
import requests

from schemas.errors import UserError
from schemas.settings.services import WriteBack
from schemas.settings.vendor import Api
from worker.reading.queries import MISMATCH, compile_query

_TIMEOUTS = (5, 30)  # seconds to connect, and to wait for the reply
_REDIRECTS = 3
_MESSAGE_CHARACTERS = 200
_UNSTATED_WAIT_SECONDS = 5
_UNSTATED_403_WAIT_SECONDS = 60  # what GitHub asks for after a secondary rate limit
_LONGEST_WAIT_SECONDS = 3600


class TryAgain(Exception):
    """A failure that may pass. An `outage` is of the whole system, and not of one ticket."""

    def __init__(self, message: str, outage: bool) -> None:
        super().__init__(message)
        self.outage = outage


class RateLimited(Exception):
    """A request that was not carried out, because the system has asked for a pause."""


class Reply(NamedTuple):
    """A final answer. `body` is None unless it is JSON; `error` is None if it succeeded."""

    status: int
    body: Any
    error: str | None


class Client:
    """A connection to one ticketing system, which several threads may share.

    `on_reply` is given each status, or "none" if there was no reply.
    """

    def __init__(self, settings: WriteBack, api: Api, on_reply: Callable[[str], None]) -> None:
        if not (settings.url and settings.token):
            raise UserError("set write_back.url and write_back.token")
        self.url = settings.url.rstrip("/")
        self.paused_until = 0.0  # on the monotonic clock
        token = settings.token.get_secret_value()
        self._authorization = _authorization(settings.username, api.username_suffix, token)
        self._secrets = (self._authorization.split(" ", 1)[1], token)
        self._headers = {
            "Accept": "application/json",
            "User-Agent": f"streamlabel/{version('streamlabel')}",
            **api.headers,
        }
        self._error = compile_query(api.error)
        self._on_reply = on_reply
        self._local = threading.local()

    def send(self, method: str, path: str, body: Any = None) -> Reply:
        """Send one request and wait for its reply.

        Raises `RateLimited` or `TryAgain`, or `UserError` if the credential is refused.
        """
        if time.monotonic() < self.paused_until:
            raise RateLimited
        response = self._follow(method, self.url + path, body)
        parsed = None
        with suppress(orjson.JSONDecodeError):
            parsed = orjson.loads(response.content)
        status = response.status_code
        error = None if status < 300 else self._describe(status, parsed)

        wait = _requested_wait(response, error or "")
        if wait is not None:
            self.paused_until = max(self.paused_until, time.monotonic() + wait)
        if status == 429 or (status == 403 and wait is not None):
            raise RateLimited
        if status == 401:
            raise UserError(self.bad_credential(error or ""))
        if status >= 500 or status == 408:
            raise TryAgain(f"{self.url} answered {error}", outage=status in (502, 503, 504))
        return Reply(status, parsed, error)

    def bad_credential(self, why: str) -> str:
        return f"{self.url} does not accept write_back.token ({why})"

    def _follow(self, method: str, url: str, body: Any) -> requests.Response:
        """Follow redirects within the same server only, so that nothing is sent to another."""
        for _ in range(_REDIRECTS):
            response = self._request(method, url, body)
            if not response.is_redirect:
                break
            url = urljoin(url, response.headers["Location"])
            keeps_method = method == "GET" or response.status_code in (307, 308)
            if not keeps_method or urlsplit(url)[:2] != urlsplit(self.url)[:2]:
                break
        return response

    def _request(self, method: str, url: str, body: Any) -> requests.Response:
        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
        session: requests.Session = self._local.session
        session.cookies.clear()  # a session cookie would outlive a revoked token
        try:
            response = session.request(
                method,
                url,
                json=body,
                headers=self._headers,
                auth=self._authorize,
                timeout=_TIMEOUTS,
                allow_redirects=False,
            )
        except requests.exceptions.InvalidURL:
            raise UserError(f"write_back.url is not a valid address: {self.url}") from None
        except requests.RequestException as error:
            self._on_reply("none")
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UserError(
                    f"the certificate of {self.url} is not trusted: name your certificate "
                    "authority's file in the variable REQUESTS_CA_BUNDLE"
                ) from None
            outage = isinstance(error, requests.ConnectionError)
            raise TryAgain(f"no reply from {self.url} ({type(error).__name__})", outage) from None
        self._on_reply(str(response.status_code))
        return response

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """As a plain header, the credential would be replaced by any that ~/.netrc has."""
        request.headers["Authorization"] = self._authorization
        return request

    def _describe(self, status: int, body: Any) -> str:
        message = None
        with suppress(*MISMATCH):
            message = self._error(body)
        if not message:
            return str(status)
        text = " ".join(str(message).split())
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return f"{status}: {text[:_MESSAGE_CHARACTERS]}"


def _authorization(username: str | None, suffix: str, token: str) -> str:
    if username is None:
        if not token.isascii():
            raise UserError("write_back.token must be ASCII, unless write_back.username is set")
        return f"Bearer {token}"
    pair = f"{username.removesuffix(suffix)}{suffix}:{token}"
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def _requested_wait(response: requests.Response, error: str) -> float | None:
    """For how many seconds the system asks us to send nothing, if it does."""
    headers, status = response.headers, response.status_code
    seconds = None
    if status >= 400 and "Retry-After" in headers:
        seconds = _seconds_until(headers["Retry-After"])
    elif headers.get("X-RateLimit-Remaining") == "0":
        with suppress(ValueError):
            seconds = float(headers.get("X-RateLimit-Reset", "")) - time.time()
    if seconds is not None:
        return min(max(1, seconds), _LONGEST_WAIT_SECONDS)
    if status == 403 and "rate limit" in error.lower():
        return _UNSTATED_403_WAIT_SECONDS
    return _UNSTATED_WAIT_SECONDS if status == 429 else None


def _seconds_until(retry_after: str) -> float | None:
    """The header holds either a number of seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return None
