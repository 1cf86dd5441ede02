"""The few calls that we make to Label Studio. The token goes to its address and nowhere else."""

import itertools
import json
import posixpath
import socket
import time
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection

from nextspan.core import Json, NextspanError
from nextspan.core.network import proxies_for
from nextspan.labelstudio.config.parsing import Config
from nextspan.settings import Settings

PAGE = 1000
_TIMEOUT = (5, 120)
# The seconds before the first probe and between two, and how many may go unanswered.
_PROBES = {"TCP_KEEPIDLE": 3, "TCP_KEEPINTVL": 3, "TCP_KEEPCNT": 4}
_FILE_ROUTES = ("/data/", "/storage-data/")
_GATEWAY = (502, 503, 504)
_COPY_IT_WHOLE = "Label Studio shows a long token cut short, so use its Copy button."
_IMPORT_SECONDS = 600  # for which an import may wait in the background of an Enterprise server
_UPLOADS = "/data/upload/"
_CLOUD_SCHEMES = ("s3", "gs", "azure-blob")

# With all fields, Label Studio takes ten times as long to describe a large project.
_PROJECT_FIELDS = (
    "id,title,description,color,created_at,label_config,expert_instruction,show_instruction,"
    "maximum_annotations,overlap_cohort_percentage,show_overlap_first,skip_queue,show_skip_button,"
    "enable_empty_annotation,model_version,sampling,show_collab_predictions,task_number,"
    "total_annotations_number,skipped_annotations_number,total_predictions_number"
)


class LabelStudioError(NextspanError):
    def __init__(self, message: str, status: int | None = None, detail: str = ""):
        super().__init__(message)
        self.status = status
        self.detail = detail  # kept out of the message, because it may quote a task


class _WatchedAdapter(HTTPAdapter):
    """Tells a slow server from a lost network, by TCP's keepalive probes.

    A worker that is cut off holds its project's lock, so no other can take over until it knows.
    """

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        probes = [
            (socket.IPPROTO_TCP, getattr(socket, name), value)
            for name, value in _PROBES.items()
            if hasattr(socket, name)
        ]
        usual = HTTPConnection.default_socket_options
        options["socket_options"] = [*usual, (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *probes]
        super().init_poolmanager(*arguments, **options)


class LabelStudio:
    def __init__(self, url: str | None, token: str | None, public_url: str | None = None):
        if not url or not token:
            raise NextspanError(
                f"{'LABEL_STUDIO_API_KEY' if url else 'LABEL_STUDIO_URL'} is not set. nextspan "
                "needs Label Studio's address in LABEL_STUDIO_URL, and a token from its "
                '"Account & Settings" page in LABEL_STUDIO_API_KEY.'
            )
        if not (token.isascii() and token.isprintable()):
            raise NextspanError("LABEL_STUDIO_API_KEY holds a character that no token has.")
        if token.startswith("eyJ") and token.count(".") != 2:  # as every personal token begins
            raise NextspanError(f"LABEL_STUDIO_API_KEY is only a part of a token. {_COPY_IT_WHOLE}")
        self.url = url
        self._token = token
        self._public_url = public_url
        self.now = datetime.now(UTC)  # by the server's clock, at its last answer
        self._personal = token.count(".") == 2
        self._authorization = "" if self._personal else f"Token {token}"
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, _WatchedAdapter())
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext  # around each call

    def get(self, path: str, **params: Any) -> Any:
        return self.call("GET", path, params=params)

    def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        return self._json(self._send(method, path, json=body, **options))

    def project(self, project: int) -> Json:
        try:
            return self.get(f"/api/projects/{project}/", include=_PROJECT_FIELDS)
        except LabelStudioError as error:
            if error.status != 404:
                raise
            raise LabelStudioError(
                f"Label Studio has no project {project}, or none that this token may see. Check "
                "the id in the project's address, and LABEL_STUDIO_URL.",
                404,
            ) from None

    def projects(self, fields: str) -> Iterator[Json]:
        """Yield every project, with only these fields."""
        for page in itertools.count(1):
            listed = self.get("/api/projects/", include=fields, page_size=100, page=page)
            yield from listed["results"]
            if not listed["next"]:
                return

    def import_tasks(self, project: int, tasks: Sequence[Json]) -> Json:
        """Import tasks, and return their `task_ids` and the counts of what came with them.

        Every edition but Community imports in the background, so this waits for the outcome.
        """
        made = self.call("POST", f"/api/projects/{project}/import?return_task_ids=true", tasks)
        if "import" not in made:
            return made
        deadline = time.monotonic() + _IMPORT_SECONDS
        while time.monotonic() < deadline:
            outcome = self.get(f"/api/projects/{project}/imports/{made['import']}/")
            if outcome["status"] == "completed":
                return outcome
            if outcome["status"] == "failed":
                detail = str(outcome.get("error") or "")
                raise LabelStudioError("Label Studio refused the tasks.", 400, detail)
            time.sleep(0.5)
        raise LabelStudioError(
            f"Label Studio has not finished import {made['import']} of project {project} after "
            f"{_IMPORT_SECONDS // 60} minutes. Wait for its tasks to appear before you try again."
        )

    def create_project(self, settings: Json) -> Json:
        """Create a project. Enterprise shows it to annotators only if it is published."""
        return self.call("POST", "/api/projects/", {"is_published": True} | settings)

    def could_count(self, before: Json, count: int, *fields: str) -> bool:
        """Whether these counters added up to `count` at some time since a project was read."""
        first = sum(before[name] for name in fields)
        if first == count:
            return True
        now = self.project(before["id"])
        last = sum(now[name] for name in fields)
        return bool(min(first, last) <= count <= max(first, last))

    def task_pages(
        self, project: int, fields: str, *conditions: Json, after: int = 0, size: int = PAGE
    ) -> Iterator[list[Json]]:
        """Yield pages of tasks by rising id, which misses none when tasks change meanwhile."""
        while True:
            items = [condition("id", "greater", after), *conditions]
            query = {"filters": {"conjunction": "and", "items": items}, "ordering": ["tasks:id"]}
            page = self.get(
                "/api/tasks/",
                project=project,
                page_size=size,
                fields="all" if "annotations" in fields or "predictions" in fields else "task_only",
                include=fields,
                resolve_uri="false",
                # Otherwise it may call `/predict` for the page. But it then names no upload.
                review=str("file_upload" not in fields).lower(),
                query=json.dumps(query),
            )
            if page["tasks"]:
                yield page["tasks"]
            if len(page["tasks"]) >= page["total"] or not page["tasks"]:
                return
            after = page["tasks"][-1]["id"]

    def contents(
        self, project: int, config: Config, values: Sequence[str], limit: int
    ) -> tuple[str, ...] | None:
        """A task's fields, with each file in place of its address; `None` if one is not served."""
        fetched = [
            self.file_text(project, value, limit) if field.is_url and value else value
            for field, value in zip(config.fields, values, strict=True)
        ]
        return None if None in fetched else tuple(map(str, fetched))

    def file_text(self, project: int, address: str, limit: int) -> str | None:
        """A file that Label Studio serves, as a browser reads it; `None` for any other address."""
        local = self._file_route(project, address)
        if not local:
            return None
        try:
            with self._send("GET", local, stream=True) as response:
                content = response.raw.read(4 * limit + 4, decode_content=True)
        except LabelStudioError as error:
            if error.status in (None, 401, *_GATEWAY):
                raise
            return None
        return content.decode("utf-8-sig", "replace")

    def _file_route(self, project: int, address: str) -> str | None:
        scheme, _, rest = address.partition("://")
        if scheme in _CLOUD_SCHEMES:
            uri = urlsafe_b64encode(address.encode("utf-8", "replace")).decode()
            return f"/projects/{project}/resolve/?fileuri={uri}"
        for base in (self.url, self._public_url or "", urlsplit(self.url).path):
            address = address.removeprefix(base)
        # An upload's name is unique, so whatever host the address has, ours can be asked.
        for path in ("/data/" + address, "/" + rest.partition("/")[2]):
            address = path if path.startswith(_UPLOADS) else address
        plain = posixpath.normpath(unquote(address.partition("?")[0]))
        return address if address.startswith("/") and plain.startswith(_FILE_ROUTES) else None

    def _send(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self._request(method, path, **options) if self._authorization else None
        if response is None or (response.status_code == 401 and self._personal):
            self._authorization = ""
            refreshed = self._request("POST", "/api/token/refresh/", json={"refresh": self._token})
            self._authorization = f"Bearer {self._json(self._checked(refreshed))['access']}"
            response = self._request(method, path, **options)
        return self._checked(response)

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        try:
            with self.waiting():
                response = self._session.request(
                    method,
                    self.url + path,
                    auth=self._authorize,
                    timeout=_TIMEOUT,
                    allow_redirects=False,
                    proxies=proxies_for(self.url),
                    **options,
                )
        except requests.RequestException as error:
            raise LabelStudioError(
                f"Cannot reach Label Studio at {self.url} ({type(error).__name__}). Check that it "
                "is running, and LABEL_STUDIO_URL. Inside a container, localhost is that "
                "container: use the service's name or host.docker.internal."
            ) from None
        if self.url.startswith("http://"):
            # Label Studio's own server answers in two writes. On a connection that is used
            # again, the second waits 40 ms for the first to be acknowledged.
            self._session.close()
        if date := response.headers.get("Date"):
            self.now = parsedate_to_datetime(date)
        return response

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._authorization:
            request.headers["Authorization"] = self._authorization
        return request

    def _checked(self, response: requests.Response) -> requests.Response:
        status = response.status_code
        if status < 300:
            return response
        call = f"{response.request.method} {urlsplit(response.url).path}"
        if status == 401 and "legacy" in response.text.lower():
            message = (
                "LABEL_STUDIO_API_KEY is a legacy token, and this Label Studio has those turned "
                'off. Use a personal access token from "Account & Settings".'
            )
        elif status == 401:
            message = (
                "Label Studio refused the token in LABEL_STUDIO_API_KEY. Copy a valid one from "
                '"Account & Settings", and restart `nextspan serve` and any workers with it. A '
                f"personal token stops working when SECRET_KEY changes. {_COPY_IT_WHOLE}"
            )
        elif status < 400:
            target = response.headers.get("Location", "").partition("?")[0]
            message = f"{self.url} redirects to {target}. Put the final one in LABEL_STUDIO_URL."
        else:
            message = f"Label Studio at {self.url} (LABEL_STUDIO_URL) answered {status} to {call}."
            if status in _GATEWAY:
                message += " Its proxy does not reach it: check that Label Studio is running."
            elif status >= 500:
                message += " Its own log says why."
        raise LabelStudioError(message, status, response.text[:4000])

    def _json(self, response: requests.Response) -> Any:
        try:
            return response.json() if response.content else None
        except requests.JSONDecodeError:
            raise LabelStudioError(
                f"{self.url} does not answer as Label Studio does. LABEL_STUDIO_URL should be "
                "its front page's address, without /projects."
            ) from None


def client_for(settings: Settings) -> LabelStudio:
    """The process's one client, which keeps its access token between jobs."""
    public = settings.label_studio_public_url
    return _client(settings.label_studio_url, settings.label_studio_api_key, public)


_client = cache(LabelStudio)


def condition(field: str, operator: str, value: int | str | datetime | list[str]) -> Json:
    """One of the Data Manager's filters."""
    stamp = isinstance(value, datetime) and timestamp(value)
    kinds = {datetime: "Datetime", list: "List", str: "String", int: "Number", bool: "Boolean"}
    subject = {"filter": f"filter:tasks:{field}", "type": kinds[type(value)]}
    return {**subject, "operator": operator, "value": stamp or value}


def timestamp(time: datetime) -> str:
    """A time in UTC as Label Studio writes it, so that two compare as text."""
    return time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
