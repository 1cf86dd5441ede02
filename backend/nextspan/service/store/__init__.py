"""What is stored of a project: one SQLite database, its taggers, and its job schedule."""

from nextspan.service.store.context import Context
from nextspan.service.store.database import DamagedDatabaseError
from nextspan.service.store.folder import Project, Store
from nextspan.service.store.predictions import open_index
from nextspan.service.store.project_data import EncodedData, ProjectData
from nextspan.service.store.records import ProjectRecord, RoundState, main_project
from nextspan.service.store.sample import Sample
from nextspan.service.store.tasks import Task, TaskTable
