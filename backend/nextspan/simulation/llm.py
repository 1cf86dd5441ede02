"""An LLM in a simulation. All runs share its answers, and one budget."""

from collections.abc import Callable, Sequence

import numpy as np

from nextspan.active import learning, llm_selection
from nextspan.core import NextspanError, Predicted, labels_of
from nextspan.simulation.runner import Simulation
from nextspan.supervision.llm.answers import Answers, Request
from nextspan.supervision.llm.asking import ask
from nextspan.supervision.llm.client import LLM
from nextspan.supervision.llm.prompt import Prompt


class SimulatedLLM:
    """Spends the budget as a live project does. A simulation that is resumed pays nothing twice."""

    def __init__(self, simulation: Simulation, llm: LLM, budget: int):
        self._simulation = simulation
        self._llm = llm
        self._budget = budget
        self._path = simulation.out / "runs" / "llm.json"
        self._texts = [example.document.text for example in simulation.pool]
        self.answers = Answers.load(self._path)
        self._left_for_a_run = 0

    def teach(self, runs: int, seed: int = 0, progress: Callable[[], object] = tuple) -> None:
        """Teach the tagger before any label. What is left goes to each run's first tasks."""
        simulation = self._simulation
        answers = self.answers
        by_doubt = simulation.method.overridden(strategy="coverage")
        while True:
            simulation.add_predictions(map(answers.predicted, self._texts))
            dataset = simulation.dataset(np.zeros(0, np.int64))
            places = llm_selection.next_batch(
                dataset,
                by_doubt,
                learning.run_round(dataset, by_doubt, seed=seed, batch=1).tagger,
                lambda place: bool(self._requests(place)),
                version=self._llm.version,
                spent=answers.spent,
                budget=self._budget,
                seed=seed,
            )
            if not places:
                break
            self._ask([request for place in places for request in self._requests(place)], progress)
        left = self._budget - sum(not answer.is_late for answer in answers.by_text.values())
        self._left_for_a_run = left // runs
        simulation.add_teacher(self)

    def predictions_on(self, labelled: Sequence[int]) -> dict[int, Predicted]:
        """The answers on a run's first tasks. They are late for all other runs."""
        places = labelled[: self._left_for_a_run]
        self._ask([request._replace(is_late=True) for n in places for request in self._requests(n)])
        return {n: self.answers.predicted(self._texts[n], with_late=True) for n in places}

    def _requests(self, place: int) -> list[Request]:
        return self.answers.requests_for(text := self._texts[place], 0, len(text))

    def _ask(self, requests: list[Request], progress: Callable[[], object] = tuple) -> None:
        def save() -> None:
            self.answers.save(self._path)
            progress()

        # The runs label different tasks and share the answers, so none can lend its examples.
        prompt = Prompt(dict.fromkeys(labels_of(self._simulation.layers), ""), "", ())
        ask(self._llm, prompt, requests[: self._budget - self.answers.spent], self.answers, save)
        if self.answers.is_futile(self._llm.version):
            causes = "".join(f" {cause}" for cause in {*self.answers.refused.values()})
            raise NextspanError(
                f"Most texts were refused by {self._llm.model}, or got no readable reply.{causes} "
                "Choose another NEXTSPAN_LLM_MODEL, and a new --out folder."
            )
