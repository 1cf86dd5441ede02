"""`nextspan restore`: putting back what Label Studio dropped from an uploaded file."""

from tqdm import tqdm

from nextspan.labelstudio import client_for
from nextspan.labelstudio.api import uploads
from nextspan.runtime import pace
from nextspan.service.commands.connect import connected
from nextspan.service.context import Context
from nextspan.service.round.reading import catch_up
from nextspan.service.store import schedule
from nextspan.service.store.records import Imports
from nextspan.service.sync import imports
from nextspan.settings import Settings


def restore(settings: Settings, project_id: int) -> str:
    """Add what Label Studio dropped from its imports. Running it again adds nothing twice."""
    project = connected(settings, project_id, with_config=True)
    client = client_for(settings)
    messages = []
    context = Context(project, settings)
    catch_up(context)
    with project.locked("round", wait=-1):
        imports.check(context)
    with project.locked("restore", wait=-1):
        for name in Imports.of(project).lost:
            missing = uploads.missing_from(client, project_id, context.record.config, name)
            annotations = len(missing.annotations)
            predictions = len(missing.predictions)
            steps = uploads.put_back(client, project_id, missing)
            for _ in tqdm(steps, name, annotations + predictions, **pace()):
                pass
            with project.locked("round", wait=-1), Imports.editing(project) as stored:
                stored.lost.pop(name, None)
            messages.append(
                f"{name}: {annotations:,} annotations and {predictions:,} predictions are back."
            )
    schedule.ask(project)
    return "\n".join(messages) or f"No uploaded file of project {project_id} has lost anything."
