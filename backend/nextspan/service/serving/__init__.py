"""How a project's items reach people: as its own tasks, or as copies in projects of ours."""

from nextspan.service.serving.audited import Audited
from nextspan.service.serving.passages.serving import Passages
from nextspan.service.serving.protocol import Serving
from nextspan.service.serving.whole_tasks import WholeTasks
from nextspan.service.store import Mirror


def serving_of(mirror: Mirror) -> Serving:
    record = mirror.record
    usual: Serving = Passages(mirror, record.passages) if record.passages else WholeTasks(mirror)
    return Audited(usual, mirror, record.audit) if record.audit else usual
