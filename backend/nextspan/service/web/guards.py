"""What every request passes first: who may send it, and the limits on its body."""

import html
import json
import re
from hmac import compare_digest
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, RequestEntityTooLarge

from nextspan.core import Json
from nextspan.errors import NextspanError, explain
from nextspan.settings import Settings

MAX_NESTING = 100
_LARGEST_ID = 2**63 - 1
# Hosts that no web site can have: an address, a name without a dot, or one in a reserved domain.
_LOCAL_HOST = re.compile(r"[0-9.]+|.*:.*|[^.]+|.*\.(localhost|internal)")


def guard(app: Flask, settings: Settings) -> None:
    app.config["MAX_CONTENT_LENGTH"] = int(settings.max_request_mb * 1e6)

    allowed = {_name(host.strip()) for host in settings.allowed_hosts.split(",")} - {""}

    @app.before_request
    def refuse_other_hosts() -> None:
        """Reject unknown host names if there is no password, against DNS rebinding."""
        name = _name(request.headers.get("Host", "localhost"))
        is_ours = name in allowed or _LOCAL_HOST.fullmatch(name)
        if not (is_ours or settings.credentials or request.path == "/health"):
            raise Forbidden(
                f"With no password, nextspan does not answer to the name {name}. Set "
                "BASIC_AUTH_USER and BASIC_AUTH_PASS, or add it to NEXTSPAN_ALLOWED_HOSTS."
            )

    @app.before_request
    def refuse_other_sites() -> None:
        """Reject cross-site posts (CSRF): browsers attach basic auth to them too."""
        origin = request.headers.get("Origin")
        site = request.headers.get("Sec-Fetch-Site")
        if request.method != "POST" or site == "same-origin" or not (origin or site):
            return
        our_hosts = [request.host, *request.headers.get("X-Forwarded-Host", "").split(",")]
        place = (origin or "").partition("://")[2]
        # A proxy may pass our name on without its port.
        if site or not place or not {place, _name(place)} & {*map(str.strip, our_hosts), *allowed}:
            raise Forbidden("Another site's page may not send this.")

    @app.before_request
    def authenticate() -> Response | None:
        if not settings.credentials or request.path == "/health":
            return None
        credentials = request.authorization
        login = (
            f"{credentials.username}:{credentials.password}"
            if credentials and credentials.type == "basic"
            else ""
        )
        if compare_digest(login.encode(), ":".join(settings.credentials).encode()):
            return None
        response = refusal(
            401, "Give the user and password in BASIC_AUTH_USER and BASIC_AUTH_PASS."
        )
        response.headers["WWW-Authenticate"] = 'Basic realm="nextspan", charset="UTF-8"'
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        if error.description == RequestEntityTooLarge.description:
            limit = f"{settings.max_request_mb:g} MB (NEXTSPAN_MAX_REQUEST_MB)"
            return refusal(413, f"The request is larger than {limit}.")
        return refusal(error.code or 400, error.description or error.name)

    app.register_error_handler(NextspanError, lambda error: refusal(400, str(error)))
    app.register_error_handler(OSError, lambda e: refusal(507, explain(e, settings.data_dir)))


def require_json() -> None:
    """Reject a request that is not JSON. No form can send it, even with no origin named."""
    if not request.is_json:
        raise Forbidden("Send this from the dashboard, or with Content-Type: application/json.")


def _name(host: str) -> str:
    """A host without its port."""
    try:
        return (urlsplit(f"//{host}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def refusal(code: int, message: str) -> Response:
    """An error response. Label Studio shows only the status line, so the cause goes there too."""
    response = jsonify(error=message)
    escaped = html.escape(" ".join(message[:600].split()), quote=False)
    response.status = f"{code} " + re.sub(r"[^ -~]", lambda sign: f"&#{ord(sign[0])};", escaped)
    return response


def body() -> Json:
    too_deep = BadRequest(f"The JSON passes the nesting limit of {MAX_NESTING} levels.")
    try:
        content = json.loads(request.get_data() or b"{}")
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise BadRequest("The request's body is not valid JSON.") from None
    if not isinstance(content, dict):
        raise BadRequest("The request's body should be a JSON object.")
    level: list[Any] = [content]
    for _ in range(MAX_NESTING):
        inner = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if not level:
            return content
    raise too_deep


def project_id(value: Any) -> int:
    """Parse a project's id, which Label Studio gives as 7, as "7.1798218455", or in an object."""
    value = value.get("id") if isinstance(value, dict) else value
    match = re.fullmatch(r"([0-9]{1,19})(\..*)?", str(value), re.DOTALL)
    if not match or not 0 < int(match[1]) <= _LARGEST_ID:
        raise BadRequest('"project" should be the id of a Label Studio project.')
    return int(match[1])
