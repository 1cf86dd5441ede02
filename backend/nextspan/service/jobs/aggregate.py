"""The `aggregate` job: merge a team's answers, from the start each time."""

from nextspan.service.context import Context
from nextspan.service.round import team


def run(context: Context) -> None:
    team.aggregate(context)
