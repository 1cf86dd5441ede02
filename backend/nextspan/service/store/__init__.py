"""What is stored of a project: one SQLite database, its taggers, and its job schedule."""

from nextspan.service.store.database import DamagedDatabaseError
from nextspan.service.store.folder import Project, Store
from nextspan.service.store.mirror import Mirror
from nextspan.service.store.predictions import open_index
from nextspan.service.store.project_record import ProjectRecord, main_project
from nextspan.service.store.review import Review
from nextspan.service.store.round_state import RoundState
from nextspan.service.store.rulings import Rulings
from nextspan.service.store.sample import Sample
from nextspan.service.store.tasks import Task, TaskTable
