"""Who may see and do what. Every request passes `admit`, whichever page it is for."""

from __future__ import annotations

import logging
import math
import re
import secrets
import threading
import time
from collections import deque
from urllib.parse import urlsplit

from flask import Blueprint, abort, current_app, g, make_response, redirect, render_template, request, url_for
from werkzeug import Response

from daemon.console.accounts import Accounts, digest, plain
from forefault.display import counted
from forefault.settings.service import is_loopback
from forefault.times import SECOND

log = logging.getLogger(__name__)
access = Blueprint("access", __name__)

_OPEN_TO_ALL = ("access.login", "static", "shared")
_FORWARDING = ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP")
_HEADERS = {
    # The hash is that of an empty style element, which Plotly fills by script.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Attempts:
    """Failed logins of the last quarter hour. One client's guesses do not shut a name's owner out elsewhere."""

    SECONDS, FOR_BOTH, FROM_CLIENT, FOR_NAME = 900, 5, 20, 50

    def __init__(self) -> None:
        self._failed: deque[tuple[float, str, str]] = deque(maxlen=100_000)
        self._lock = threading.Lock()

    def begin(self, name: str, client: str) -> float:
        """The seconds to wait. If none, the attempt counts as failed until it has `succeeded`."""
        with self._lock:
            while self._failed and self._failed[0][0] < time.monotonic() - self.SECONDS:
                self._failed.popleft()
            for most, times in (
                (self.FOR_BOTH, [when for when, *who in self._failed if who == [name, client]]),
                (self.FROM_CLIENT, [when for when, _, other in self._failed if other == client]),
                (self.FOR_NAME, [when for when, other, _ in self._failed if other == name]),
            ):
                if len(times) >= most:
                    return times[0] + self.SECONDS - time.monotonic()
            self._failed.append((time.monotonic(), name, client))
        return 0

    def succeeded(self, name: str, client: str) -> None:
        with self._lock:
            self._failed = deque((one for one in self._failed if one[1:] != (name, client)), self._failed.maxlen)


@access.before_app_request
def admit() -> Response | None:
    console = g.settings.console
    host = re.sub(r":\d+$", "", request.headers.get("Host", "")).strip("[]").lower()
    if not (is_loopback(host) or host == urlsplit(console.address).hostname):
        abort(Response("The console does not answer to this name. Set console.url to the address you use.\n", 400))
    g.accounts = Accounts(g.settings.state_path)
    g.token = request.cookies.get(_cookie()) or secrets.token_urlsafe(32)
    g.account, g.csrf = g.accounts.of_session(g.token), digest(f"csrf {g.token}")
    # A proxy that nobody declared shows in its headers or, as nginx does by default, in its old HTTP.
    proxied = any(name in request.headers for name in _FORWARDING) or request.environ["SERVER_PROTOCOL"] == "HTTP/1.0"
    g.may_read = bool(g.account) or not (console.exposed or proxied)
    g.may_act = bool(g.account) and g.account.role == "operator"
    changes = request.method not in ("GET", "HEAD")
    if request.endpoint not in _OPEN_TO_ALL and not (g.account if changes else g.may_read):
        return redirect(url_for("access.login", next=next_page() if changes else request.full_path.rstrip("?")), 303)
    if changes:
        origin = request.headers.get("Origin")
        if origin and origin.partition("://")[2] not in (request.host, urlsplit(console.address).netloc.lower()):
            abort(403, "This form was sent from another site, so nothing was done.")
        if not secrets.compare_digest(digest(request.form.get("csrf", "")), digest(g.csrf)):
            abort(403, "This form is from another session, so nothing was done. Go back, reload, and try again.")
        if request.blueprint != access.name and not g.may_act:
            abort(403, "A viewer cannot act. Ask for an operator's account.")
    return None


@access.after_app_request
def protect(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def next_page() -> str:
    """Where a form leads back to, which is never another site."""
    page = request.values.get("next", "")
    return page if re.fullmatch(r"/(?!/)[!-\[\]-~]*", page) else "/"


@access.route("/login", methods=["GET", "POST"])
def login() -> Response:
    problem, status, console = None, 200, g.settings.console
    if request.method == "POST":
        attempts: Attempts = current_app.extensions["attempts"]
        name = plain(request.form.get("name", ""))[:100]
        client = (request.access_route[-1] if console.proxy else request.remote_addr) or ""
        if wait := attempts.begin(name, client):
            problem, status = f"Too many attempts. Try again in {counted(math.ceil(wait / 60), 'minute')}.", 429
        elif token := g.accounts.sign_in(name, request.form.get("password", ""), console.session):
            attempts.succeeded(name, client)
            log.info("%s signed in from %s.", name, client)
            return _with_token(redirect(next_page(), 303), token)
        else:
            # An unknown name may be a password in the wrong field.
            log.warning("A login from %s failed, as %s.", client, name if name in g.accounts.all() else "nobody known")
            problem, status = "The name or the password is wrong.", 401
    page = render_template("login.html", problem=problem, back=next_page(), nobody=not g.accounts.all())
    return _with_token(make_response(page, status), g.token)


@access.post("/logout")
def logout() -> Response:
    g.accounts.sign_out(g.token)
    return redirect("/", 303)


def _cookie() -> str:
    return f"forefault-{g.settings.console.port}"  # Browsers share cookies between ports.


def _with_token(response: Response, token: str) -> Response:
    console = g.settings.console
    secure, seconds = console.address.startswith("https:"), max(console.session // SECOND, 3600)
    response.set_cookie(_cookie(), token, seconds, secure=secure, httponly=True, samesite="Lax")
    return response
