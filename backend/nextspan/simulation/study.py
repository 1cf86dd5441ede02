"""Several strategies over several seeds, with progress bars."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from nextspan.settings import Settings
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Run, Simulation, set_aside
from nextspan.text.spans import Example, labels_in

log = logging.getLogger(__name__)


def strategy_names(listed: str | None, settings: Settings) -> list[str]:
    """Checked against the tagger before any work starts."""
    names = listed.split(",") if listed else [settings.strategy, "RS"]
    return list(dict.fromkeys(settings.overridden(strategy=name).strategy for name in names))


def prepare(
    corpora: Sequence[list[Example]], settings: Settings, plan: Plan, out: Path
) -> Simulation:
    """`corpora` is a pool, and perhaps a test set."""
    pool, test = corpora if len(corpora) == 2 else set_aside(corpora[0])
    if unseen := sorted(set(labels_in(test)) - set(labels_in(pool))):
        log.warning("The test set has labels that the pool lacks: %s", ", ".join(unseen))
    if not labels_in(test):
        log.warning("The test set has no labelled span, so every score will be 0")
    if warning := settings.stray_terms(labels_in(pool)):
        log.warning("%s", warning)
    simulation = Simulation(pool, test, settings, plan, out=out, cache=settings.cache_dir)
    if tokens := simulation.unencoded_tokens():
        with tqdm(desc="Encoding", total=tokens, unit=" tokens", unit_scale=True) as bar:
            simulation.encode(bar.update)
    return simulation


def run_all(simulation: Simulation, strategies: Sequence[str], seeds: int) -> list[Run]:
    runs: list[Run] = []
    layout = "{l_bar}{bar}| {elapsed}, {remaining} left"
    with tqdm(total=seeds * len(strategies), bar_format=layout, smoothing=0) as bar:
        for seed in range(seeds):
            for name in strategies:
                bar.set_description(f"{name}, seed {seed}")
                run = simulation.run(name, seed, lambda done: bar.update(len(runs) + done - bar.n))
                runs.append(run)
    return runs
