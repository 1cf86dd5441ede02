"""How a project's items reach annotators: as its own tasks, or as passages in a project of ours."""

from nextspan.service.serving.passages.serving import Passages
from nextspan.service.serving.protocol import Serving
from nextspan.service.serving.whole_tasks import WholeTasks
from nextspan.service.store import Mirror


def serving_of(mirror: Mirror) -> Serving:
    link = mirror.record.passages
    return Passages(mirror, link) if link else WholeTasks(mirror)
