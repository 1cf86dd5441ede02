"""Teaching a simulation's tagger by an LLM before the first label. All runs share the answers."""

from collections.abc import Callable

import numpy as np

from nextspan.active import learning, llm_selection
from nextspan.core import NextspanError, labels_of
from nextspan.simulation.runner import Simulation
from nextspan.supervision.llm.answers import Answers, Request
from nextspan.supervision.llm.asking import ask
from nextspan.supervision.llm.client import LLM
from nextspan.supervision.llm.prompt import Prompt


def teach(
    simulation: Simulation,
    llm: LLM,
    budget: int,
    *,
    seed: int = 0,
    progress: Callable[[int], object] = lambda _: None,
) -> Answers:
    """Ask as a live project does, and give the pool the answers. It resumes where it stopped."""
    path, version = simulation.out / "runs" / "llm.json", llm.version
    answers, pool, method = Answers.load(path), simulation.pool, simulation.method
    prompt = Prompt(dict.fromkeys(labels_of(simulation.layers), ""), "", ())
    texts = [each.document.text for each in pool]
    by_doubt = method.overridden(strategy="coverage")

    def requests(place: int) -> list[Request]:
        return answers.requests_for(texts[place], 0, len(texts[place]))

    def save() -> None:
        answers.save(path)
        progress(answers.spent)

    while True:
        simulation.add_predictions(map(answers.predicted, texts))
        dataset = simulation.dataset(np.zeros(0, np.int64))
        places = llm_selection.next_batch(
            dataset,
            method,
            learning.run_round(dataset, by_doubt, seed=seed, batch=1).tagger,
            lambda place: bool(requests(place)),
            version=version,
            spent=answers.spent,
            budget=budget,
            seed=seed,
        )
        if answers.is_futile(version):
            causes = "".join(f" {each}" for each in {*answers.refused.values()})
            raise NextspanError(
                f"Most texts were refused by {llm.model}, or got no readable reply.{causes} Choose "
                "another NEXTSPAN_LLM_MODEL, and a new --out folder."
            )
        if not places:
            return answers
        wanted = [each for place in places for each in requests(place)]
        ask(llm, prompt, wanted[: budget - answers.spent], answers, save)
