"""Turns the security settings into a TLS context and OAuth tokens."""

import re
import ssl
import threading
import time
from urllib.parse import quote_plus

from pydantic import BaseModel, ValidationError

from schemas.errors import UserError, needs_extra
from schemas.settings.security import Security, read_secret
from worker.kafka.interface import Unavailable

ENDPOINT_SECONDS = 5
FILE_TOKEN_SECONDS = 10
MSK_TOKEN_SECONDS = 240  # the signer says 900, but temporary AWS credentials may end sooner
_MSK_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class _Grant(BaseModel):
    access_token: str
    expires_in: float = 300


class Credentials:
    """The TLS context and the bearer tokens for one cluster. Threads may share it."""

    def __init__(self, security: Security, brokers: str = "") -> None:
        self.security = security
        self._brokers = brokers
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = self._expires_at = 0.0

    def tls_context(self) -> ssl.SSLContext | None:
        """Made anew at each call, so that renewed certificates are picked up."""
        security = self.security
        if not security.encrypted:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if security.ca_file:
                context.load_verify_locations(security.ca_file)
            else:
                context.load_default_certs()
        except OSError as error:
            raise UserError(f"cannot load ca_file {security.ca_file}: {error.strerror}") from None
        if certificate := security.certificate_file:
            # With no password at all, OpenSSL would ask for one at the terminal.
            password = security.reveal("key_password") or ""
            try:
                context.load_cert_chain(certificate, security.key_file, password)
            except OSError as error:
                raise UserError(
                    f"cannot load certificate_file {certificate} with its key ({error.strerror}): "
                    "both must be PEM, and an encrypted key needs its key_password"
                ) from None
        return context

    def check_token(self) -> None:
        """Raise now what a library would take for a failed connection."""
        if self.security.sasl_mechanism == "OAUTHBEARER":
            self.token()

    def token(self) -> tuple[str, float]:
        """A bearer token and the time at which it expires."""
        if self.security.token_file:
            return read_secret(self.security.token_file), time.time() + FILE_TOKEN_SECONDS
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                is_aws = self.security.mechanism == "AWS_MSK_IAM"
                grant = self._sign_for_msk() if is_aws else self._request_token()
                self._token = grant.access_token
                self._renew_at = now + grant.expires_in / 2
                self._expires_at = now + grant.expires_in
            return self._token, self._expires_at

    def _sign_for_msk(self) -> _Grant:
        with needs_extra("msk", "Amazon MSK's IAM sign-in"):
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
            from botocore.exceptions import BotoCoreError, ClientError

        in_address = _MSK_REGION.search(self._brokers)
        region = self.security.aws_region or (in_address and in_address[1])
        if not region:
            raise UserError("the brokers' names do not show their region: set security.aws_region")
        # Once AWS has given credentials, a failure to renew them is probably brief.
        failure = Unavailable if self._token else UserError
        try:
            token, _ = MSKAuthTokenProvider.generate_auth_token(region)
        except AttributeError:  # how the signer fails when there are none
            raise failure("found no AWS credentials: set AWS_PROFILE, or use an IAM role") from None
        except (BotoCoreError, ClientError, ValueError) as error:
            raise failure(f"cannot get AWS credentials: {error}") from None
        return _Grant(access_token=token, expires_in=MSK_TOKEN_SECONDS)

    def _request_token(self) -> _Grant:
        import requests

        security = self.security
        client = security.client_id or "", security.reveal("client_secret") or ""
        try:
            response = requests.post(
                str(security.token_url),
                data={"grant_type": "client_credentials", "scope": security.scope},
                auth=(quote_plus(client[0]), quote_plus(client[1])),  # RFC 6749, 2.3.1
                timeout=ENDPOINT_SECONDS,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise Unavailable(f"cannot reach token_url ({type(error).__name__})") from None
        status = response.status_code
        if status >= 500 or status == 429:
            raise Unavailable(f"token_url answered with HTTP {status}")
        if status != 200:
            raise UserError(f"token_url refused the client_id, secret or scope (HTTP {status})")
        try:
            return _Grant.model_validate_json(response.content)
        except ValidationError:
            raise UserError("token_url did not answer with an access token") from None
