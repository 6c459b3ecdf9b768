"""Whether `web` and `write-back` would work with these settings. Nothing here changes a ticket."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from schemas.errors import UserError
from schemas.manifest import Manifest
from schemas.settings import Settings
from schemas.settings.services import Web
from streamlabel.operations.checks.feedback_checks import Finding
from streamlabel.operations.checks.write_back_dry_run import DryRun
from streamlabel.operations.reading.records import latest
from worker.kafka.interface import Cluster
from worker.reading.mapping_files import signature_scheme
from worker.write_back.plan import Planner

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PREDICTIONS = 100  # that are searched for an `auto` answer


def uses_web(settings: Settings) -> bool:
    """Its secrets may be given to `web` alone, so write-back's address is a sign too."""
    return settings.web != Web() or settings.write_back.url is not None


def web_findings(settings: Settings) -> Iterator[Finding]:
    if not uses_web(settings):
        return
    try:
        scheme = signature_scheme(settings)
    except UserError as error:
        yield Finding("web", "problem", str(error))
        return
    if scheme:
        yield Finding("web", "ok", f"webhooks must be signed in {scheme.header}")
    elif settings.web.token:
        yield Finding("web", "ok", "events must carry web.token, as no web.webhook_secret is set")
    else:
        text = "neither web.webhook_secret nor web.token is set, so web would refuse every webhook"
        yield Finding("web", "note", text)


def write_back_findings(
    cluster: Cluster, settings: Settings, manifest: Manifest | None
) -> Iterator[Finding]:
    """Ask the ticketing system who we are, and read the ticket of the latest `auto` answer."""
    url = settings.write_back.url
    if url is None:
        return
    if urlsplit(url).scheme == "http" and urlsplit(url).hostname not in _LOOPBACK:
        yield Finding("vendor", "note", f"{url} is not HTTPS, so the token travels unencrypted")
    try:
        planner = Planner(settings)
        if manifest:
            planner.fields([field.name for field in manifest.fields])
        if settings.write_back.token is None:
            yield Finding("vendor", "note", "write_back.token is not set here, so it was not tried")
            return
        dry_run = DryRun(settings)
        yield Finding("vendor", "ok", f"{url} knows write-back as {dry_run.account}")
        yield from _latest_write(cluster, settings.topics.predictions, dry_run)
    except UserError as error:
        yield Finding("vendor", "problem", str(error))


def _latest_write(cluster: Cluster, topic: str, dry_run: DryRun) -> Iterator[Finding]:
    records = latest(cluster, topic, _PREDICTIONS) if cluster.starts(topic) else []
    for planned in next(filter(None, map(dry_run.outcomes, reversed(records))), ()):
        if planned.detail:
            yield Finding("vendor", "problem", planned.describe())
        elif planned.outcome == "ticket_deleted":
            yield Finding("vendor", "note", f"{planned.describe()}. Can the account see it?")
        else:
            yield Finding("vendor", "ok", planned.describe())
