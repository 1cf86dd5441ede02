"""The start of every round: read the project, find our place in it, and take its settings."""

from nextspan.files import Json
from nextspan.labelstudio import connection
from nextspan.labelstudio.client import LabelStudio, LabelStudioError
from nextspan.labelstudio.config import parse_config
from nextspan.labelstudio.ordering import live_version
from nextspan.service.project.folder import Project, State, Store
from nextspan.settings import Settings


def attach(
    store: Store, project: Project, client: LabelStudio, settings: Settings
) -> tuple[State, Json]:
    """The state brought up to date, and Label Studio's record of the project."""
    state = project.state()
    try:
        record = client.project(project.id)
    except LabelStudioError as error:
        if error.status != 404 or not state.created:
            raise
        state.paused = f"Paused. {error}"
        project.save(state)
        return state, {}
    if state.created not in ("", record["created_at"]):
        project.start_afresh()
        state = State()
    state.created, state.title = record["created_at"], record["title"]
    # This read makes Label Studio call `/setup`, and note its answer in the backend's row.
    rows = client.get("/api/ml/", project=project.id)
    row = state.connection.find(rows, state.version or store.placeholder)
    try:
        if row:
            _take_settings(project, state, record, row, client, settings)
        else:
            state.paused = (
                "Paused, because nextspan is not connected to this project. To connect it: "
                f"nextspan connect --project {project.id}"
            )
            parse_config(record["label_config"] or "")  # the usual reason why connecting failed
    finally:
        project.save(state)
    return state, record


def _take_settings(
    project: Project, state: State, record: Json, row: Json, client: LabelStudio, settings: Settings
) -> None:
    link = state.connection
    chosen = settings.for_project(row["extra_params"])
    config = parse_config(record["label_config"] or "", chosen.labels_tag)
    state.xml, state.chosen = record["label_config"], chosen.model_dump()
    connection.sign_webhooks(client, project.id, link.url, settings.credentials)
    state.paused = link.claim(client, record, chosen.mode, lambda: project.save(state))
    # Label Studio shows a stored prediction of this version, and else asks `/predict`.
    if chosen.mode in ("order", "observe"):
        state.version = f"{link.title}-off"
    else:
        state.version = link.title if link.orders and not state.paused else live_version(link.title)
    refused = chosen.mode in ("full", "order") and not link.orders and not state.paused
    state.notice("refused", refused and connection.REFUSED)
    state.notice(
        "unreachable",
        row["state"] != "CO"
        and f"Label Studio cannot reach nextspan at {link.url}, so it shows no spans. "
        "`nextspan doctor` says why.",
    )
    state.notice("terms", chosen.stray_terms(config.labels))
    state.notice(
        "tags",
        bool(config.others)
        and f"The config has several <Labels> tags, and {config.from_name!r} is learned. To "
        'choose another, set "labels_tag" in the model\'s extra params.',
    )
