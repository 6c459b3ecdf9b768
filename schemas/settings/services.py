"""The settings of `streamlabel web` and `streamlabel write-back`."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr

from schemas.messages import Name


def _one_line(secret: SecretStr) -> SecretStr:
    """A secret that was read from a file usually ends in a line break."""
    text = secret.get_secret_value().strip()
    if not text or not text.isprintable():
        raise ValueError("it must be one line, and not empty")
    return SecretStr(text)


Secret = Annotated[SecretStr, AfterValidator(_one_line)]
Port = Annotated[int, Field(ge=0, le=65535)]


OPENID_CALLBACK = "/signed-in"


class OpenId(BaseModel):
    """The `[web.oidc]` settings: how people sign in to the console, and who has which role."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # Without TLS, a code or the secret could be read on its way, unless it stays on this machine.
    issuer: str = Field(
        pattern=r"^(https://[^@\s]+|http://(127\.0\.0\.1|localhost)(:\d+)?(/\S*)?)$"
    )
    client_id: str
    client_secret: Secret
    console_url: str = Field(pattern=r"^https?://[^@\s?#/]+/?$")
    scope: str = "openid profile email"
    roles_claim: str = "groups"  # JMESPath, in the ID token
    agents: list[str] = ["agent"]
    leads: list[str] = ["lead"]


class Web(BaseModel):
    """The `[web]` settings."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    host: str = "127.0.0.1"
    port: Port = 8080
    token: Secret | None = None
    webhook_secret: Secret | None = None
    oidc: OpenId | None = None
    metrics_port: Port | None = None


class WriteBack(BaseModel):
    """The `[write_back]` settings. Credentials have no place in `url`, which is logged."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    url: str | None = Field(None, pattern=r"^https?://[^@\s?#/]+(/[^@\s?#]*)?$")
    username: str | None = None
    token: Secret | None = None
    parents: list[Name] = []  # those that the ticketing system has as values, and may be written
    metrics_port: Port | None = None
