"""Several strategies over several seeds, with progress bars."""

import logging
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nextspan.active.llm_selection import llm_of
from nextspan.core import Example, NextspanError, first_chunk, labels_in
from nextspan.models.facts.knowledge_base import KnowledgeBase, write_knowledge_base
from nextspan.runtime import pace
from nextspan.settings import Settings
from nextspan.simulation.llm import SimulatedLLM
from nextspan.simulation.passages import PassageSimulation
from nextspan.simulation.plan import Plan
from nextspan.simulation.run import Run
from nextspan.simulation.runner import Simulation, versions_in

log = logging.getLogger(__name__)

_ADJUSTED = {
    "nested": "lie inside five others, and are not learned",
    "overlapping": "cross another or share a word with it, and are not learned",
    "empty": "hold no word, and are left out",
}


def strategy_names(listed: str | None, settings: Settings) -> list[str]:
    """The strategies to run, checked against the tagger before any work starts."""
    names = listed.split(",") if listed else [settings.strategy, "RS"]
    return list(dict.fromkeys(settings.overridden(strategy=name).strategy for name in names))


def set_aside(examples: Sequence[Example]) -> list[list[Example]]:
    """Split a corpus into a pool and a fifth to test on, with the copies of a text together."""
    groups = defaultdict(list)
    for place in np.random.default_rng(0).permutation(len(examples)).tolist():
        groups[examples[place].document.key].append(place)
    if len(groups) < 5:
        raise NextspanError("With fewer than 5 texts none can be set aside. Give a --test file.")
    small = (group for group in groups.values() if len(group) <= len(examples) // 5)
    test = set(chain.from_iterable(first_chunk(small, len(examples) // 5)))
    return [[e for n, e in enumerate(examples) if (n in test) == side] for side in (False, True)]


def prepare(
    corpora: Sequence[list[Example]],
    settings: Settings,
    plan: Plan,
    out: Path,
    *,
    runs: int = 1,
    passages: bool = False,
    concepts: Mapping[str, Sequence[str]] | None = None,
) -> Simulation:
    """Check and encode `corpora`, which are a pool and perhaps a test set."""
    pool, test = corpora if len(corpora) == 2 else set_aside(corpora[0])
    texts = {example.document.key for example in pool}
    if shared := sum(example.document.key in texts for example in test):
        log.warning("%d test tasks are in the pool too, which flatters every score", shared)
    if unseen := sorted(set(labels_in(test)) - set(labels_in(pool))):
        log.warning("The test set has labels that the pool lacks: %s", ", ".join(unseen))
    if not labels_in(test):
        log.warning("The test set has no labelled span, so every score will be 0")
    versions = [*filter(None, (*versions_in(pool), settings.llm_version))]
    strays = settings.stray_terms(labels_in(pool)), settings.stray_teachers(versions)
    for warning in filter(None, strays):
        log.warning("%s", warning)
    kind = PassageSimulation if passages else Simulation
    base = (
        KnowledgeBase(write_knowledge_base(concepts, out / "runs" / "concepts"))
        if concepts
        else None
    )
    llm = llm_of(settings)
    budget = settings.llm_budget
    llm = llm if llm and settings.learns_from(llm.version) else None
    places = {"out": out, "cache": settings.cache_dir}
    simulation = kind(
        pool,
        test,
        settings,
        plan,
        **places,
        knowledge_base=base,
        llm=(llm.model, budget) if llm else None,
    )
    for rule in _ADJUSTED.keys() & simulation.gold[1].keys():
        log.warning("%d of the pool's spans %s", simulation.gold[1][rule], _ADJUSTED[rule])
    if tokens := simulation.unencoded_tokens():
        with tqdm(desc="Encoding", total=tokens, unit=" tokens", unit_scale=True, **pace()) as bar:
            simulation.encode(bar.update)
    if llm:
        with tqdm(desc=f"Asking {llm.model} at {llm.host}", unit=" texts", **pace()) as bar:
            (teacher := SimulatedLLM(simulation, llm, budget)).teach(runs, progress=bar.update)
        answers = teacher.answers
        log.info(
            "So far the LLM was sent %d of at most %d texts. It read %d tokens and wrote %d. "
            "Unreadable replies: %d. Entities dropped: %d",
            *(answers.spent, budget, *answers.tokens, answers.unreadable, answers.dropped),
        )
    return simulation


def run_all(simulation: Simulation, strategies: Sequence[str], seeds: int) -> list[Run]:
    runs: list[Run] = []
    layout = "{l_bar}{bar}| {elapsed}, {remaining} left"
    with tqdm(total=seeds * len(strategies), bar_format=layout, smoothing=0, **pace()) as bar:
        for seed in range(seeds):
            for name in strategies:
                bar.set_description(f"{name}, seed {seed}", refresh=sys.stderr.isatty())
                run = simulation.run(name, seed, lambda done: bar.update(len(runs) + done - bar.n))
                runs.append(run)
    return runs
