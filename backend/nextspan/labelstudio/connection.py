"""Our place in a project: the backend's row, its webhook, and the two settings that we change."""

import contextlib
import time
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio, LabelStudioError
from nextspan.labelstudio.ordering import live_version

TITLE = "nextspan"
UNCERTAINTY = "Uncertainty sampling"
REFUSED = (
    "This Label Studio refuses Uncertainty sampling, so tasks come in its own order. "
    "Spans are still pre-filled."
)
BLOCKED = (
    "Label Studio blocks local addresses. Start it with USE_DEFAULT_BANNED_SUBNETS=false and "
    "USER_ADDITIONAL_BANNED_SUBNETS=169.254.0.0/16, then connect again."
)
_ASK_AGAIN_SECONDS = 3600

Credentials = tuple[str, str] | None


@dataclass
class Connection:
    backend: int | None = None
    url: str = ""
    titles: list[str] = field(default_factory=list)  # every name it has had, the current last
    earlier: Json = field(default_factory=dict)  # the settings that we found
    held: Json = field(default_factory=dict)  # what we set them to, and read back
    refused_at: float = 0

    @property
    def title(self) -> str:
        return self.titles[-1]

    @property
    def orders(self) -> bool:
        return "sampling" in self.held

    def find(self, rows: list[Json], version: str) -> Json | None:
        """Our row among the project's backends: the one that reports what `/setup` answers."""
        known = [row for row in rows if row["id"] == self.backend]
        row = next(iter(known or (row for row in rows if row["model_version"] == version)), None)
        if not known:
            self.held, self.refused_at = {}, 0
        self.backend = row["id"] if row else None
        if row:
            self.url = row["url"].rstrip("/")
            self.titles = [*(name for name in self.titles if name != row["title"]), row["title"]]
        return row

    def claim(
        self, client: LabelStudio, project: Json, mode: str, save: Callable[[], None]
    ) -> str | None:
        """Set the project up for the mode. Returns why we pause, if a person chose otherwise."""
        wanted = {} if mode == "observe" else {"model_version": self.title}
        if mode in ("full", "order") and time.time() > self.refused_at + _ASK_AGAIN_SECONDS:
            wanted["sampling"] = UNCERTAINTY
        for name in self.held.keys() - wanted.keys():
            self._give_back(client, project, name)
        for name in self.held:
            # Deleting any version's predictions sets the project's version to null.
            if project[name] not in (wanted[name], self.held[name], None):
                return (
                    f"Paused, because the project's {name.replace('_', ' ')} was changed to "
                    f"{project[name]!r}. To resume: nextspan connect --project {project['id']}"
                )
        for name, value in wanted.items():
            self.earlier.setdefault(name, project[name])
            if project[name] != value:
                save()
                if not _set(client, project, name, value):
                    if name != "sampling":
                        raise NextspanError(f"Label Studio refuses the model version {value!r}.")
                    self.refused_at = time.time()
                    continue
            self.held[name] = value
        return None

    def remove(self, client: LabelStudio, project_id: int) -> None:
        """Take the backend, its webhook and its predictions out, and put the settings back."""
        project = client.project(project_id)
        version = project["model_version"]
        version = self.earlier.get("model_version") if version in self.titles else version
        if "sampling" in self.earlier:
            self._give_back(client, project, "sampling")
        for hook in webhooks(client, project_id, self.url):
            client.call("DELETE", f"/api/webhooks/{hook['id']}/")
        if any(row["id"] == self.backend for row in client.get("/api/ml/", project=project_id)):
            client.call("DELETE", f"/api/ml/{self.backend}")
        for name in (*self.titles, *map(live_version, self.titles)):
            path = f"/api/projects/{project_id}/model-versions/"
            client.call("DELETE", path, {"model_version": name})
        _set(client, project, "model_version", "" if version in self.titles else version or "")
        self.backend, self.earlier, self.held = None, {}, {}

    def _give_back(self, client: LabelStudio, project: Json, name: str) -> None:
        if project[name] in (UNCERTAINTY, *self.titles) and project[name] != self.earlier[name]:
            _set(client, project, name, self.earlier[name] or "")
        self.held.pop(name, None)
        del self.earlier[name]


def add_backend(client: LabelStudio, project: int, url: str, credentials: Credentials) -> None:
    """Add us to a project, or mend the row that an earlier attempt left."""
    rows = client.get("/api/ml/", project=project)
    row = next((row for row in rows if row["url"].rstrip("/") == url), None)
    row = row or next((row for row in rows if row["title"] == TITLE), None)
    body: Json = {"project": project, "url": url, "auth_method": "NONE"}
    if credentials:
        user, password = credentials
        body |= {"auth_method": "BASIC_AUTH", "basic_auth_user": user, "basic_auth_pass": password}
    try:
        if row:
            client.call("PATCH", f"/api/ml/{row['id']}", body)
        else:
            client.call("POST", "/api/ml/", body | {"title": TITLE})
        hooks = webhooks(client, project, url)
        if row and not hooks:  # a webhook does not follow its backend to a new address
            hooks = webhooks(client, project, row["url"].rstrip("/"))
        route = f"/api/webhooks/{hooks[0]['id']}/" if hooks else "/api/webhooks/"
        hook = {"url": f"{url}/webhook", "is_active": True, "send_for_all_actions": True}
        client.call("PATCH" if hooks else "POST", route, hook | {"project": project})
        sign_webhooks(client, project, url, credentials)
    except LabelStudioError as error:
        raise NextspanError(_why_not(error, url)) from None


def webhooks(client: LabelStudio, project: int, url: str) -> list[Json]:
    hooks = client.get("/api/webhooks/", project=project)
    return [hook for hook in hooks if hook["url"].removesuffix("/webhook").rstrip("/") == url]


def sign_webhooks(client: LabelStudio, project: int, url: str, credentials: Credentials) -> None:
    """Label Studio does not send a backend's basic auth with events, but it sends headers."""
    header = basic_header(credentials)
    for hook in webhooks(client, project, url) if header else []:
        if hook["headers"].get("Authorization") != header:
            headers = hook["headers"] | {"Authorization": header}
            client.call("PATCH", f"/api/webhooks/{hook['id']}/", {"headers": headers})


def basic_header(credentials: Credentials) -> str | None:
    return f"Basic {b64encode(':'.join(credentials).encode()).decode()}" if credentials else None


def _set(client: LabelStudio, project: Json, name: str, value: str) -> bool:
    """Write a setting, and say whether it reads back."""
    try:
        client.call("PATCH", f"/api/projects/{project['id']}/", {name: value})
    except LabelStudioError as error:
        if error.status not in (400, 402, 403):
            raise
    return bool(client.project(project["id"])[name] == value)


def _why_not(error: LabelStudioError, url: str) -> str:
    if "reserved network" in error.detail:
        return BLOCKED
    if "health check failed" in error.detail:
        return (
            f"Label Studio cannot reach nextspan at {url}. Start `nextspan serve`, or give "
            "--url. From a container, use http://host.docker.internal:9090, and serve with "
            "--host 0.0.0.0."
        )
    if "401" in error.detail:
        return "nextspan refused the connection. Set BASIC_AUTH_USER and BASIC_AUTH_PASS here too."
    with contextlib.suppress(IndexError):
        return error.detail.split("Client Error: ")[1].partition(" for url")[0]
    return str(error)
