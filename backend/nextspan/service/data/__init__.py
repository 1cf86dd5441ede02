"""A project's stored tasks as items, with the labels that count, and as a round's dataset."""

from nextspan.service.data.items import Items, Pool
from nextspan.service.data.project_data import EncodedData, ProjectData
