"""What the status says of labels that have left the config."""

import shlex
import time

from nextspan.service.project.answers import Answers
from nextspan.service.project.state import Link

_TOLD_SECONDS = 7 * 86_400  # for which a rename that we followed stays in the status
_NAMED = 5


def followed(project: int, link: Link) -> str | None:
    recent = [each for each in link.history.renames if each.followed > time.time() - _TOLD_SECONDS]
    if not recent:
        return None
    pairs = {
        f"the tag {old[0]!r} is now {new[0]!r}"
        if old[1] == new[1]
        else f"{old[1]!r} is now {new[1]!r}": None
        for old, (new,), _ in recent
    }
    listed = "; ".join([*pairs][:_NAMED]) + "; …" * (len(pairs) > _NAMED)
    return (
        f"In the config, {listed}. Earlier spans are learned and exported under the new name, and "
        "no annotation is changed. If that is wrong, say what became of the label: "
        f"{_command(project, recent[0].old[1])}"
    )


def question(project: int, answers: Answers) -> str | None:
    if not (held := answers.held):
        return None
    listed = ", ".join(f"{label!r} ({count:,})" for label, count in held.most_common(_NAMED))
    return (
        f"Some spans have a label that the config lacks: {listed}{', …' * (len(held) > _NAMED)}. "
        "They are kept, but not learned until you say what became of it. Name its new label, or "
        f"several if it was split: {_command(project, held.most_common(1)[0][0])}"
    )


def _command(project: int, label: str) -> str:
    return (
        f"nextspan rename --project {project} {shlex.quote(label)} NEW. If such spans are no "
        "longer wanted, give --drop in place of NEW."
    )
