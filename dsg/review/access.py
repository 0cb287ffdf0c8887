"""Who may use the page: a browser on this machine that has opened the printed address."""

import logging
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from datasets_dsg.languages.wording import LANGUAGES, wording

HOST = "127.0.0.1"
_COOKIE = "session"
_HEADERS = {
    # The score's strip is placed by style attributes.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self'; connect-src 'self'; media-src blob:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
logger = logging.getLogger(__name__)


class Access:
    """Middleware that trades a one-time secret for a cookie, and refuses all else."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app, self.host = app, f"{HOST}:{port}"
        # A browser sends a cookie to every port of a host. Other local servers do not know this path.
        self.root = f"/{secrets.token_urlsafe(9)}"
        self._secret, self._session = secrets.token_urlsafe(18), secrets.token_urlsafe(32)

    @property
    def address(self) -> str:
        return f"http://{self.host}{self.root}/?secret={self._secret}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._intercept(Request(scope)) or self.app
        await answer({**scope, "root_path": self.root}, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        served_at = f"http://{self.host}"
        # Browsers leave Origin out of a plain GET.
        origin = request.headers.get("origin", served_at if request.method in ("GET", "HEAD") else None)
        if request.headers.get("host") != self.host or origin != served_at:
            return _refusal()
        if not request.scope["path"].startswith(f"{self.root}/"):
            return _refusal()
        if _same(request.cookies.get(_COOKIE, ""), self._session):
            return RedirectResponse(f"{self.root}/", 303) if "secret" in request.query_params else None
        if not _same(request.query_params.get("secret", ""), self._secret):
            return _refusal()
        self._secret = secrets.token_urlsafe(18)
        logger.info("A browser has opened that address. For another browser: %s", self.address)
        welcome = RedirectResponse(f"{self.root}/", 303)
        welcome.set_cookie(_COOKIE, self._session, path=self.root, httponly=True, samesite="lax")
        return welcome


def _same(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(), expected.encode())


def _refusal() -> Response:
    return PlainTextResponse("\n\n".join(wording(name, "review")["problems"]["locked"] for name in LANGUAGES), 403)
