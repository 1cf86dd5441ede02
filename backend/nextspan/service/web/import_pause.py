"""How long we keep from writing to Label Studio after it tells of an import.

An event comes only after an import, but imports come in series, and the next is the one at risk.
"""

import math
import time
from typing import Any

from nextspan.labelstudio import listed
from nextspan.service.store import Store, schedule

_LEAST_PAUSE = 5  # seconds
_USUAL_PAUSE = 30
_TASKS_A_SECOND = 40  # at which a slow Label Studio imports
_FEW_TASKS = 100  # without annotations or predictions, these are no reason to wait
_LONGEST_HOLD = 900  # seconds; if imports never end, rounds get a turn this often
_TURN = 60  # seconds


class Imports:
    def __init__(self) -> None:
        self._began = 0.0
        self._last = -math.inf

    def note(self, store: Store, tasks: Any) -> None:
        """Pause our writes after an import. `tasks` come from the event's payload, if any."""
        imported = listed(tasks)
        now = time.monotonic()
        has_labels = any(t.get("total_annotations") or t.get("total_predictions") for t in imported)
        if imported and len(imported) < _FEW_TASKS and not has_labels:
            return
        gap = now - self._last
        self._last = now
        if gap > schedule.LONGEST_IMPORT_PAUSE:
            self._began = now
            gap = 0
        pause = min(_LEAST_PAUSE + len(imported) / _TASKS_A_SECOND, _USUAL_PAUSE)
        pause = min(max(pause, 2 * gap), schedule.LONGEST_IMPORT_PAUSE)
        left = _LONGEST_HOLD - (now - self._began) % (_LONGEST_HOLD + _TURN)
        schedule.pause_writes(store, min(pause, left))
