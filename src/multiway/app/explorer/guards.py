"""Who may talk to the explorer, and how much they may send."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from multiway.limits import check_limit

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Passes on only the requests that have the token, to this host, from this page.

    The token starts the path. A cookie would be sent to every other port of this computer too.
    """

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        self._app = app
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self._tickets: set[str] = set()

    def ticket(self) -> str:
        """A stand-in for the token that works once: other users can read a browser's arguments."""
        ticket = secrets.token_urlsafe(24)
        self._tickets.add(ticket)
        return ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._turned_away(scope) or self._app
        await app({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _turned_away(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if host not in self._hosts:
            return PlainTextResponse("The explorer answers only at 127.0.0.1 and localhost.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The explorer answers only its own page.", 403)
        given, slash, _ = scope["path"].removeprefix("/").partition("/")
        if given in self._tickets:
            self._tickets.remove(given)
        elif not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return PlainTextResponse("Open the whole address that the explorer printed.", 403)
        elif slash:
            return None
        return RedirectResponse(f"/{self.token}/", 303)


async def limited_body(request: Request, what: str, limit: int, advice: str = "") -> bytes:
    """A request's body; one that is too long is refused before it is read."""
    check_limit(what, int(request.headers.get("content-length", 0)), limit, advice)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_limit(what, len(body), limit, advice)
    return bytes(body)
