"""Our row under Settings > Model, and its webhook."""

import html
import json
from base64 import b64encode
from urllib.parse import urlsplit

from nextspan.core import Json, NextspanError
from nextspan.labelstudio.api.client import LabelStudio, LabelStudioError
from nextspan.labelstudio.api.connection import keep_version
from nextspan.settings import extra_params_in

TITLE = "nextspan"
BLOCKED = (
    "Label Studio blocks local addresses. Start it with USE_DEFAULT_BANNED_SUBNETS=false and "
    "USER_ADDITIONAL_BANNED_SUBNETS=169.254.0.0/16, then connect again."
)

Credentials = tuple[str, str] | None


def listed_backends(client: LabelStudio, project: int) -> list[Json]:
    """The project's models as Label Studio last found them.

    `/api/ml/` would call each and save the answer. On SQLite, any write can cost an import that is
    under way its annotations.
    """
    path = f"/api/projects/{project}/model-versions/"
    return client.get(path, extended="true", include_live_models="true", limit=1)["live"] or []


def add_backend(
    client: LabelStudio,
    project: int,
    url: str,
    credentials: Credentials,
    params: Json | None = None,
) -> None:
    """Add us to a project, or mend the row that an earlier attempt left.

    `params` are added to its extra params.
    """
    rows = client.get("/api/ml/", project=project)
    row = next((row for row in rows if row["url"].rstrip("/") == url), None)
    row = row or next((row for row in rows if row["title"] == TITLE), None)
    body: Json = {"project": project, "url": url, "auth_method": "NONE"}
    body["title"] = (row and row["title"]) or TITLE
    if not row:
        body["is_interactive"] = True  # which gives annotators the switch for Auto-Annotation
    if params:
        body["extra_params"] = json.dumps(extra_params_in(row and row["extra_params"]) | params)
    if credentials:
        user, password = credentials
        body |= {"auth_method": "BASIC_AUTH", "basic_auth_user": user, "basic_auth_pass": password}
    try:
        client.call(*(("PATCH", f"/api/ml/{row['id']}") if row else ("POST", "/api/ml/")), body)
        add_webhook(client, project, url, row and row["url"].rstrip("/"))
        sign_webhooks(client, project, url, credentials)
    except LabelStudioError as error:
        raise NextspanError(_why_not(error, url)) from None


def add_webhook(
    client: LabelStudio, project: int, url: str, earlier_url: str | None = None
) -> None:
    """Have a project's events sent to us. A webhook does not follow us to a new address."""
    hooks = webhooks(client, project, url)
    if earlier_url and not hooks:
        hooks = webhooks(client, project, earlier_url)
    route = f"/api/webhooks/{hooks[0]['id']}/" if hooks else "/api/webhooks/"
    hook = {"url": f"{url}/webhook", "is_active": True, "send_for_all_actions": True}
    client.call("PATCH" if hooks else "POST", route, hook | {"project": project})


def remove_backend(client: LabelStudio, project: int, backend: int | None, url: str) -> None:
    if any(row["id"] == backend for row in client.get("/api/ml/", project=project)):
        client.call("DELETE", f"/api/ml/{backend}")
    for hook in webhooks(client, project, url):
        client.call("DELETE", f"/api/webhooks/{hook['id']}/")


def remove_duplicates(client: LabelStudio, project: Json, row: Json, rows: list[Json]) -> bool:
    """Remove the copies of our row that a double click on Connect makes. Returns if any were."""
    same = ("url", "title", "extra_params")
    duplicates = [e for e in rows if e is not row and all(e[name] == row[name] for name in same)]
    for duplicate in duplicates:
        client.call("DELETE", f"/api/ml/{duplicate['id']}")
    if duplicates:
        keep_version(client, project)
        for hook in webhooks(client, project["id"], row["url"].rstrip("/"))[1:]:
            client.call("DELETE", f"/api/webhooks/{hook['id']}/")
    return bool(duplicates)


def is_blocked(client: LabelStudio, project: int, url: str) -> bool:
    """Whether Label Studio refuses an address for being local.

    It checks the address of a new model and of a new webhook first. These two requests lack
    what else is needed, so neither makes anything.
    """
    for route, body in (("/api/ml/", {"auth_method": "?"}), ("/api/webhooks/", {"is_active": "?"})):
        try:
            client.call("POST", route, body | {"project": project, "url": url})
        except LabelStudioError as error:
            if "reserved network" in error.detail:
                return True
    return False


def overshadowed(row: Json, rows: list[Json]) -> str | None:
    """A warning, if Label Studio asks another backend for predictions: it asks the first."""
    first = min(rows, key=lambda row: row["id"])
    if first is row:
        return None
    return (
        f"Label Studio asks only the project's first model, {first['title']!r}, for spans, so "
        "nextspan's do not show. Delete that model under Settings > Model."
    )


def unfit_for_webhooks(url: str) -> str | None:
    host = urlsplit(url).hostname or ""
    if host == "localhost" or ":" in host or ("." in host and "_" not in host):
        return None
    return (
        f"Label Studio makes no webhook to {host!r}: a host's name needs a dot, and no underscore. "
        "Give the backend an alias such as nextspan.internal, and connect with that --url."
    )


def webhooks(client: LabelStudio, project: int, url: str) -> list[Json]:
    hooks = client.get("/api/webhooks/", project=project)
    return [hook for hook in hooks if hook["url"].removesuffix("/webhook").rstrip("/") == url]


def sign_webhooks(client: LabelStudio, project: int, url: str, credentials: Credentials) -> None:
    """Add our basic auth to the webhook's headers, since Label Studio sends none with events."""
    header = basic_header(credentials)
    for hook in webhooks(client, project, url) if header else []:
        if hook["headers"].get("Authorization") != header:
            headers = hook["headers"] | {"Authorization": header}
            client.call("PATCH", f"/api/webhooks/{hook['id']}/", {"headers": headers})


def basic_header(credentials: Credentials) -> str | None:
    return f"Basic {b64encode(':'.join(credentials).encode()).decode()}" if credentials else None


def _why_not(error: LabelStudioError, url: str) -> str:
    if "reserved network" in error.detail:
        return BLOCKED
    if "health check failed" in error.detail:
        return (
            f"Label Studio cannot reach nextspan at {url}. Start `nextspan serve`, or give "
            "--url. With Compose, that is http://nextspan.internal:9090. If only Label Studio is "
            "in a container, use http://host.docker.internal:9090, and serve with --host 0.0.0.0."
        )
    if "401 Client Error" in error.detail or "authentication parameters" in error.detail:
        return "nextspan refused the connection. Set BASIC_AUTH_USER and BASIC_AUTH_PASS here too."
    if ours := error.detail.partition("Client Error: ")[2].partition(" for url")[0]:
        return html.unescape(json.loads(f'"{ours}"'))  # our own status line, quoted in JSON
    return (error.status == 400 and unfit_for_webhooks(url)) or str(error)
