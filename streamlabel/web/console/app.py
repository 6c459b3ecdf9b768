"""The console's application. Every request passes `_admit` before any page sees it."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware

from schemas.errors import UserError
from schemas.settings.services import OPENID_CALLBACK
from streamlabel.web.console import actions, inbox, management, quality, tickets, topics
from streamlabel.web.console.access import (
    OWN_FORM,
    SESSION_SECONDS,
    identify,
    require_lead,
    sign_in_by_link,
)
from streamlabel.web.console.context import Console, LoadedConsole, Starting
from streamlabel.web.console.pages import SECURITY_HEADERS, redirect, render
from streamlabel.web.credentials import Token, unauthorized
from streamlabel.web.errors import log_failure
from streamlabel.web.publisher import NotPublished
from worker.kafka.interface import Unavailable

MOST_FORM_BYTES = 2**20

_KAFKA_IS_DOWN = (
    "Kafka is not answering, so this may not have been done. Nothing that was confirmed earlier is "
    "lost. Try again in a moment, and tell whoever runs Kafka if it goes on."
)


def create_console(console: Console) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.console = console
    for router in (inbox.router, tickets.router, quality.router, _session_router()):
        app.include_router(router)
    for router in (management.router, actions.router, topics.router):
        app.include_router(router, dependencies=[Depends(require_lead)])
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _error_page)
    app.middleware("http")(_Gate(console))

    oidc, web = console.settings.web.oidc, console.settings.web
    # Copies of `web` share their settings, so a session outlasts a restart and works on any copy.
    secret = (
        Token(oidc.client_secret.get_secret_value())
        if oidc and not web.token
        else console.web.token
    )
    app.add_middleware(
        SessionMiddleware,
        secret_key=secret.derived_key("console sessions"),
        session_cookie=f"{console.settings.group}.console",
        max_age=SESSION_SECONDS,
        https_only=bool(oidc and oidc.console_url.startswith("https:")),
    )
    return app


class _Gate:
    """The middleware that lets in only people who are signed in, and turns errors into pages."""

    def __init__(self, console: Console) -> None:
        self._console, self._token = console, console.web.token
        self._provider = None
        if oidc := console.settings.web.oidc:
            from streamlabel.web.console.openid import OpenIdProvider

            self._provider = OpenIdProvider(oidc)

    async def __call__(
        self, request: Request, page: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        try:
            response = await self._admit(request) or await page(request)
        except Exception as error:
            response = await _error_page(request, error)
        response.headers.update(SECURITY_HEADERS)
        self._console.web.metrics.requests.labels("console", response.status_code).inc()
        return response

    async def _admit(self, request: Request) -> Response | None:
        """None if the request may go on to its page."""
        is_get = request.method == "GET"
        if is_get and "token" in request.query_params and sign_in_by_link(request, self._token):
            return redirect(request, "/")  # which takes the token out of the address bar
        if self._provider and is_get and request.url.path == OPENID_CALLBACK:
            return await self._provider.finish(request)
        if person := identify(request, self._token):
            request.state.person = person
            size = request.headers.get("content-length", "0" if is_get else "")
            if not size.isdigit() or int(size) > MOST_FORM_BYTES:
                raise HTTPException(413, f"A form may have at most {MOST_FORM_BYTES:,} bytes.")
            return None
        if not _wants_page(request):
            raise unauthorized()
        if self._provider and is_get:
            return await self._provider.begin(request)
        return render(request, "signed_out.html", 401, oidc=self._provider is not None)


def _session_router() -> APIRouter:
    router = APIRouter()

    @router.post("/sign-out", dependencies=OWN_FORM)
    async def sign_out(request: Request, console: LoadedConsole) -> Response:
        request.session.clear()
        request.state.person = None
        return render(request, "signed_out.html", oidc=console.settings.web.oidc is not None)

    return router


async def _error_page(request: Request, error: Exception) -> Response:
    headers = None
    match error:
        case Starting():
            return render(request, "starting.html", 503)
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case UserError():
            status, message = 400, f"{str(error)[0].upper()}{str(error)[1:]}"
        case RequestValidationError():
            first = error.errors()[0]
            status, message = 400, f"{first['loc'][-1]}: {first['msg']}"
        case Unavailable() | NotPublished():
            status, message = 503, _KAFKA_IS_DOWN
        case _:
            log_failure("the console", error, request.app.state.console.settings.debug)
            status, message = 500, "Something went wrong on our side. The log says where."
    if not _wants_page(request):
        return JSONResponse({"detail": message}, status, headers)
    return render(request, "error.html", status, code=status, message=message)


def _wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")
