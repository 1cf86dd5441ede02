"""Serving a data folder that an earlier release wrote."""

import copy
from datetime import datetime
from itertools import count

from nextspan import migrations
from tests.support.standin import Served


def upgraded(data, expected, **settings):
    """nextspan on the upgraded folder, with a stand-in that holds what Label Studio held then."""
    migrations.upgrade_data_folder(data)
    served = Served(data.parent, **settings)
    studio, held = served.studio, copy.deepcopy(expected)
    studio.project, studio.time = held["project"], datetime.fromisoformat(held["time"])
    studio.tasks, studio.ids = {task["id"]: task for task in held["tasks"]}, count(1000)
    if passages := held.get("passages"):
        second = studio.projects[studio.create({})["id"]]
        second.project = passages["project"]
        second.backends = passages["backends"]
        second.tasks = {task["id"]: task for task in passages["tasks"]}
    return served
