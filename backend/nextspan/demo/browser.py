"""Opening the demo's Label Studio in the user's browser, logged in.

A cookie holds for every port of a host. So a page of our own, which answers once, can set it.
"""

import secrets
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from nextspan.demo.studio import Studio

_COOKIE = "sessionid"
_SECONDS = 120  # for which the browser may take to start


def open_logged_in(studio: Studio, page: str) -> None:
    """Returns at once. If the login fails, the page asks for it."""
    session = _session(studio)
    keys = [f"/{secrets.token_urlsafe()}"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(302)
            if session and self.path in keys:
                keys.clear()
                self.send_header(
                    "Set-Cookie", f"{_COOKIE}={session}; Path=/; HttpOnly; SameSite=Lax"
                )
            self.send_header("Location", studio.url + page)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    address = f"http://127.0.0.1:{server.server_port}{keys[0]}"
    (expiry := threading.Timer(_SECONDS, keys.clear)).daemon = True
    expiry.start()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def _session(studio: Studio) -> str | None:
    with requests.Session() as browser:
        browser.trust_env = False  # no proxy gets the password
        browser.get(form := f"{studio.url}/user/login/", timeout=30)
        fields = {"email": studio.user, "password": studio.password, "persist_session": "on"}
        token = {"csrfmiddlewaretoken": browser.cookies.get("csrftoken")}
        browser.post(form, fields | token, allow_redirects=False, timeout=30)
        return browser.cookies.get(_COOKIE)
