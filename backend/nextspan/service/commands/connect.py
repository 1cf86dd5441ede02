"""`nextspan connect` and `nextspan disconnect`."""

from nextspan.errors import NextspanError
from nextspan.labelstudio.client import LabelStudio
from nextspan.labelstudio.connection import add_backend
from nextspan.service.jobs import encode as backlog
from nextspan.service.project.folder import Store
from nextspan.settings import Settings

DEFAULT_URL = "http://127.0.0.1:9090"


def connect(settings: Settings, project_id: int, url: str | None) -> str:
    """Add the backend to a project, or resume a paused one. Returns the backend's address."""
    client = LabelStudio(settings.label_studio_url, settings.label_studio_api_key)
    client.project(project_id)
    project = Store(settings.data_dir).project(project_id)
    url = (url or project.state().connection.url or DEFAULT_URL).strip().rstrip("/")
    add_backend(client, project_id, url, settings.credentials)
    if project.state().paused:
        with project.locked("round", wait=-1):
            state = project.state()
            state.connection.held = {}
            project.save(state)
    if project.folder.is_dir():
        project.wake()
    return url


def disconnect(settings: Settings, project_id: int) -> None:
    client = LabelStudio(settings.label_studio_url, settings.label_studio_api_key)
    project = Store(settings.data_dir).project(project_id)
    if not project.state().connection.titles:
        raise NextspanError(
            f"{settings.data_dir} has no record of project {project_id}. Run this with the "
            "NEXTSPAN_DATA_DIR of `nextspan serve`, which keeps the project's earlier settings."
        )
    with project.locked("round", wait=-1):
        state = project.state()
        if client.project(project_id)["created_at"] != state.created:
            raise NextspanError(f"Project {project_id} is not the one that nextspan served.")
        state.connection.remove(client, project_id)
        state.queue, state.signature, state.paused = [], "", "Paused, because it was disconnected."
        backlog.discard(project)
        project.save(state)
