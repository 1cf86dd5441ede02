"""Which Label Studio a project belongs to, so that several can share one data folder.

Each has a folder of projects, and `studios.json` gives the folder for each address. A new address
may be a known Label Studio that has moved: it is, if it has one of the stored projects.
"""

import contextlib

from filelock import FileLock

from nextspan.core import NextspanError, files
from nextspan.labelstudio import LabelStudioError, client_for
from nextspan.service.store import recovery
from nextspan.service.store.folder import Project, Store, stores_in
from nextspan.settings import Settings

_REGISTER = "studios.json"


def store_for(settings: Settings) -> Store:
    """The projects of the Label Studio in the settings. Until it is identified, the first one's."""
    name = files.read_disposable(settings.data_dir / _REGISTER).get(settings.label_studio_url or "")
    return Store(settings.data_dir, name) if name else Store(settings.data_dir)


def identify(settings: Settings, *, register: bool = False) -> Store:
    """As `store_for`, but ask a Label Studio at a new address which one it is."""
    root = settings.data_dir
    address = str(settings.label_studio_url)
    if address in (known := files.read_disposable(root / _REGISTER)):
        return Store(root, known[address])
    stores = stores_in(root) or [Store(root)]
    fitting = (
        store for store in stores if _fits(store, settings, store.name not in known.values())
    )
    store = next(fitting, Store(root, f"projects-{files.digest(address)[:8]}"))
    if register:
        store.make_private()
        with FileLock(root / "instance.lock"):
            known = files.read_disposable(root / _REGISTER)
            files.write_json(root / _REGISTER, {address: store.name} | known)
    return store


def project_for(settings: Settings, id: int) -> Project:
    """A command's project. If no Label Studio can be asked, only one may have that id."""
    with contextlib.suppress(NextspanError):
        if settings.label_studio_url:
            return identify(settings).project(id)
    candidates = [
        store.project(id) for store in stores_in(settings.data_dir) if store.project(id).exists()
    ]
    if len(candidates) > 1:
        raise NextspanError(
            f"Several Label Studios have a project {id} in {settings.data_dir}. Say which with "
            f"LABEL_STUDIO_URL, or copy its folder to projects/{id} in another data folder."
        )
    return candidates[0] if candidates else Store(settings.data_dir).project(id)


def _fits(store: Store, settings: Settings, is_unclaimed: bool) -> bool:
    for project in store.projects():
        try:
            record = recovery.project_record(project)
            if record.created and not record.deleted:
                is_unclaimed = False
                if client_for(settings).project(project.id)["created_at"] == record.created:
                    return True
        except LabelStudioError as error:
            if error.status not in (403, 404):
                raise
    return is_unclaimed
