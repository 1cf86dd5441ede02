"""Answering Label Studio's interactive calls. The tagger is asked in a process of its own."""

import threading
import time
from collections.abc import Sequence
from functools import partial

from nextspan.core import Json, files
from nextspan.labelstudio import Config, TaskText, client_for
from nextspan.labelstudio.results.annotations import listed
from nextspan.labelstudio.results.repeats import Screen
from nextspan.service.web.predictor import Predictor
from nextspan.settings import Settings

_SCREENS = 500  # open tasks that are remembered
_SECONDS = 3600  # for which one is remembered


class Screens:
    def __init__(self, settings: Settings, predictor: Predictor):
        self._predictor = predictor
        self._settings = settings
        self._lock = threading.Lock()
        # The least recently used screen comes first.
        self._open: dict[str, tuple[Screen, float]] = {}

    def answer(
        self,
        project: int,
        config: Config,
        task: Json,
        values: Sequence[str],
        context: Json,
        has_tagger: bool,
    ) -> list[Json]:
        """The repeats of what a person has just drawn on a task."""
        if config.is_url:
            limit = self._settings.max_task_characters
            values = client_for(self._settings).contents(project, config, values, limit) or ()
        if not values:
            return []
        page = TaskText(config, values)
        key = files.digest(project, task.get("id"), page.text, len(listed(task.get("annotations"))))
        with self._lock:
            screen, used = self._open.pop(key, (None, 0))
            screen = screen if screen and time.time() < used + _SECONDS else Screen(task, page)
            self._open[key] = screen, time.time()
            for old in [*self._open][:-_SCREENS]:
                del self._open[old]
        judge = partial(self._predictor.likely_repeats, project, page.text)
        return screen.answer(context.get("result"), page, judge if has_tagger else list)
