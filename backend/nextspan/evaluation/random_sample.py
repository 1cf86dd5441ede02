"""The tasks drawn at random, on which the tagger is scored."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field


@dataclass
class RandomSample:
    drawn: list[int] = field(default_factory=list)
    owed: float = 0  # tasks still to be served at random

    def is_due(self, more: float = 0) -> bool:
        return self.owed + more > 1 - 1e-9

    def draw(self, shuffled: Iterable[int], closed: Container[int], more: float) -> list[int]:
        """Owe `more` tasks, draw what is due, and return all that still wait for an annotator.

        `shuffled` is the whole project. A task that is `closed` joins the sample without being
        served: leaving it out would leave out the hard tasks, which a strategy takes first. It
        joins only on the way to an open one, or a finished project would be drawn whole.
        """
        self.owed += more
        earlier = set(self.drawn)
        passed = []
        for task in shuffled:
            if not self.is_due():
                break
            if task not in earlier:
                passed.append(task)
                if task not in closed:
                    self.drawn += passed
                    self.owed = self.owed - 1
                    passed = []
        self.owed = min(self.owed, 1)
        return [task for task in self.drawn if task not in closed]
