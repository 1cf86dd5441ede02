"""The coordinates of a learning curve, for the dashboard's pictures."""

import math

from nextspan.core import Json

# The plot's edges, in the picture's units.
_LEFT = 34
_RIGHT = 345
_TOP = 10
_BOTTOM = 160


def curve(points: list[Json], target: float | None = None) -> Json | None:
    """A curve of F1 by tasks labelled. Scores of another kind than today's are left out."""
    points = [point for point in points if point.get("kind") == points[-1].get("kind")]
    if not points:
        return None
    lowest = min(target or 100, *(point["low"] for point in points))
    last = points[-1]
    rise = next(n for n in (1, 2, 5, 10, 20) if 5 * n >= 100 - lowest)
    floor = min(rise * math.floor(lowest / rise), 100 - rise)
    magnitude = 10 ** max(math.floor(math.log10(last["labelled"] / 4)), 0)
    step = next(magnitude * n for n in (1, 2, 5, 10) if 4 * magnitude * n >= last["labelled"])
    steps = math.ceil(last["labelled"] / step)

    def x(labelled: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * labelled / (steps * step), 1)

    def y(f1: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (f1 - floor) / (100 - floor), 1)

    def path(name: str, ordered: list[Json]) -> str:
        return " ".join(f"{x(point['labelled'])},{y(point[name])}" for point in ordered)

    return {
        "line": path("f1", points),
        "band": f"{path('high', points)} {path('low', points[::-1])}",
        "last": (x(last["labelled"]), *(y(last[name]) for name in ("f1", "low", "high"))),
        "target": target and y(target),
        "across": [(x(n * step), n * step) for n in range(steps + 1)],
        "up": [(y(f1), f1) for f1 in range(floor, 101, rise)],
        "box": (_LEFT, _RIGHT, _BOTTOM),
    }
