"""What a simulation leaves: CSV files, a page, and a short table for the terminal."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from scipy import stats

from nextspan import __version__
from nextspan.active.costs import RULING_SECONDS
from nextspan.core import Array, Counts, Json, files, labels_in
from nextspan.core.long_spans import long_labels
from nextspan.simulation import plots
from nextspan.simulation.curves import UNITS, Curves, by_strategy, scores, shared_span
from nextspan.simulation.run import COSTS, Run
from nextspan.simulation.runner import Simulation, versions_in
from nextspan_strategies import STRATEGIES

COLUMNS = "strategy,seed,round,sentences,tokens,precision,recall,f1,seconds"
CORPUS_COLUMNS = "strategy,seed,round,sentences,tokens,f1,low,high"
STRUCTURE_COLUMNS = "strategy,seed,round,sentences,tokens,kind,given,end_to_end"
EFFORT_COLUMNS = "strategy,seed,round,tokens,audited_tokens,minutes,reached"
OVERLAP_COLUMNS = "strategy,seed,round,tokens,precision,recall,f1"
TARGETS = (90, 95, 98)
_LUCK = 0.05  # how often equal strategies may be told apart


Rows = Iterable[Iterable[object]]  # of a round, in a CSV file


class StrategyResult(NamedTuple):
    curves: Curves
    average: Array  # by seed, the mean F1 over the tokens that all strategies reached
    final: Array  # by seed, the F1 at the most of those tokens


def write(simulation: Simulation, runs: Sequence[Run], sources: Sequence[str]) -> str:
    """Write the report and the CSV files. Returns the terminal's table."""
    _write_csv(simulation.out / "curves.csv", runs, COLUMNS, _of_the_tagger)
    _write_csv(simulation.out / "corpus.csv", runs, CORPUS_COLUMNS, _of_the_corpus)
    _write_csv(simulation.out / "effort.csv", runs, EFFORT_COLUMNS, _of_the_effort)
    _write_csv(simulation.out / "overlap.csv", runs, OVERLAP_COLUMNS, _by_overlap)
    if simulation.fact_types:
        _write_csv(simulation.out / "structure.csv", runs, STRUCTURE_COLUMNS, _of_the_facts)
    curves = by_strategy(runs)
    grid = np.geomspace(*shared_span(curves, "tokens"), 50)
    at_grid = ((curve, curve.f1_at("tokens", grid)) for curve in curves)
    standings = [StrategyResult(curves, f1.mean(axis=1), f1[:, -1]) for curves, f1 in at_grid]
    standings.sort(key=lambda strategy_result: -strategy_result.average.mean())
    ranked = [strategy_result.curves for strategy_result in standings]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), autoescape=True)
    page = pages.get_template("report.html").render(
        sources=sources,
        recommendation=recommendation(standings),
        standings=standings,
        tokens=round(grid[-1]),
        first_tokens=round(grid[0]),
        plots={unit: plots.learning_curves(ranked, unit) for unit in UNITS},
        corpus=plots.whole_corpus(ranked, pool_tokens := len(simulation.tasks.words)),
        shares={c.name: [c.share_for(f1, pool_tokens) for f1 in TARGETS] for c in ranked},
        held=[has_held for curve in curves for has_held in curve.intervals_held()],
        targets=TARGETS,
        levels=levels(standings),
        random=next((curve for curve in curves if curve.name == "RS"), None),
        labels=labels_in([*simulation.pool, *simulation.test]),
        maps={c.name: plots.positive_map(c.runs[0].picture) for c in curves if c.runs[0].picture},
        effort=list(_about_effort(simulation, ranked)),
        by_overlap=list(_about_long_labels(simulation, ranked)),
        costs=COSTS,
        ruling_seconds=RULING_SECONDS,
        strategies=STRATEGIES,
        settings=_settings(simulation, len(curves[0].runs)),
    )
    with files.publishing(simulation.out / "report.html") as scratch:
        scratch.write_text(page, "utf-8", "replace")
    lines = [f"{'strategy':18}{'mean F1':>8}   F1 at {grid[-1]:,.0f} tokens"]
    for standing, average, final in standings:
        spread = f"{final.min():.1f} to {final.max():.1f}"
        lines.append(f"{standing.name:18}{average.mean():8.1f}   {final.mean():.1f} ({spread})")
    for kind in dict.fromkeys(fact_type.kind for fact_type in simulation.fact_types):
        ends = (f"{curves.name} {curves.facts_at(kind, grid[-1]):.1f}" for curves in ranked)
        lines.append(f"End-to-end F1 of {kind} there: {', '.join(ends)}")
    lines += _about_long_labels(simulation, ranked)
    lines += _about_effort(simulation, ranked)
    lines += "", *recommendation(standings), f"Report: {simulation.out / 'report.html'}"
    return "\n".join(lines)


def _about_long_labels(simulation: Simulation, ranked: Sequence[Curves]) -> Iterator[str]:
    """The last round's F1 by overlap, where that measure matters."""
    ends = {
        curves.name: [Counts(*run.rounds[-1]["overlap"]).f1 for run in curves.runs]
        for curves in ranked
        if all("overlap" in run.rounds[-1] for run in curves.runs)
    }
    if long_labels(simulation.layers) and ends:
        listed = ", ".join(f"{name} {np.mean(scores):.1f}" for name, scores in ends.items())
        yield f"Those F1 need exact edges. By overlap, the last round has: {listed}."


def _about_effort(simulation: Simulation, ranked: Sequence[Curves]) -> Iterator[str]:
    """For each strategy, the minutes until the corpus's target was said to be reached."""
    targets = simulation.plan.targets
    for curves in ranked if any(targets) else ():
        ends = [run.rounds[-1] for run in curves.runs if run.rounds[-1].get("advice") == "stop"]
        runs = f"{len(ends)} of {len(curves.runs)} runs"
        outcome = f"{curves.name} confirmed a corpus of {targets.in_words()} in {runs}"
        if ends:
            minutes = np.mean([record["minutes"] for record in ends])
            least = min(record["corpus"]["true"] for record in ends)
            outcome += f", after {minutes:,.0f} assumed minutes. The lowest true F1 was {least:.1f}"
        if ends and targets.recall:
            least = min(record["recall"]["true"] for record in ends)
            outcome += f", and the lowest true recall {least:.1f}"
        yield f"{outcome}."


def recommendation(standings: Sequence[StrategyResult]) -> tuple[str, str]:
    """Which strategy to choose, as a headline and its reason."""
    best, *others = standings
    name = best.curves.name
    if not others:
        return f"Only {name} was run.", "Give --strategy several names to compare them."
    if len(best.average) == 1:
        return f"{name} led, with one seed.", "That may be luck: run it again with --seeds 3."
    close = [e.curves.name for e in others if not _is_clear(best.average - e.average, len(others))]
    lead = best.average.mean() - others[0].average.mean()
    reason = f"For the same reading, it averages {lead:.1f} F1 more than {others[0].curves.name}"
    doubt = f"{len(best.average)} seeds cannot tell it from {' or '.join(close)}; more --seeds may."
    if name == "RS":
        return "No strategy beats random order here.", f"RS is first. {reason}."
    if "RS" in close:
        random = next(
            strategy_result for strategy_result in others if strategy_result.curves.name == "RS"
        )
        leads = {
            strategy_result.curves.name: strategy_result.average - random.average
            for strategy_result in others
        }
        if sure := next((n for n, lead in leads.items() if _is_clear(lead, len(others))), None):
            return f"Choose {sure}.", (
                f"It clearly beats random order, by {leads[sure].mean():.1f} F1 for the same "
                f"reading. {name} averages more, but {doubt}"
            )
        headline = f"{name} is the best guess, but no strategy clearly beats random order yet."
        return headline, f"{reason}. {doubt}"
    if close:
        return f"Choose {name}, or {' or '.join(close)}.", f"{reason}. {doubt}"
    return f"Choose {name}.", f"{reason}, which is more than the seeds' noise explains."


def _is_clear(leads: Array, rivals: int) -> bool:
    """Whether a lead passes a paired t-test over seeds, at 5% shared among all strategies."""
    needed = stats.t.isf(_LUCK / (rivals + 1), len(leads) - 1)
    return bool(leads.mean() > needed * stats.sem(leads))


def _write_csv(
    path: Path, runs: Sequence[Run], columns: str, figures: Callable[[Json], Rows]
) -> None:
    with files.publishing(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns.split(","))
        for run in runs:
            for number, record in enumerate(run.rounds):
                costs = [record[unit] for unit in ("sentences", "tokens") if unit in columns]
                writer.writerows(
                    [run.strategy, run.seed, number, *costs, *e] for e in figures(record)
                )


def _of_the_tagger(record: Json) -> Rows:
    score = scores(record)
    return [np.round([score.precision, score.recall, score.f1, record["seconds"]], 3)]


def _by_overlap(record: Json) -> Rows:
    if "overlap" not in record:
        return []
    counts = Counts(*record["overlap"])
    return [np.round([counts.precision, counts.recall, counts.f1], 3)]


def _of_the_corpus(record: Json) -> Rows:
    figures = record.get("corpus", {})
    return [
        [round(figures[name], 3) if name in figures else "" for name in ("true", "low", "high")]
    ]


def _of_the_effort(record: Json) -> Rows:
    minutes = round(record["minutes"], 2) if "minutes" in record else ""
    return [[record.get("audited_tokens", 0), minutes, int(record.get("advice") == "stop")]]


def _of_the_facts(record: Json) -> Rows:
    by_kind = record.get("facts", {}).items()
    return ([kind, *(round(Counts(*counts).f1, 3) for counts in both)] for kind, both in by_kind)


def levels(standings: Sequence[StrategyResult]) -> list[int]:
    """A few whole F1 values that random order reaches, and that no shared first batch has."""
    random = [
        strategy_result for strategy_result in standings if strategy_result.curves.name == "RS"
    ]
    top = math.floor((random or standings)[0].final.mean())
    start = max(
        scores(rounds[0]).f1
        for strategy_result in standings
        for rounds in strategy_result.curves.paid
    )
    return [level for level in (top - 10, top - 5, top - 2, top) if level > start]


def _settings(simulation: Simulation, seeds: int) -> dict[str, object]:
    method = simulation.method
    plan = simulation.plan
    encoding = method.spec.encoding
    sizes = {
        name: f"{len(part):,} tasks, {sum(len(example.document) for example in part):,} tokens"
        for name, part in (("Pool", simulation.pool), ("Test set", simulation.test))
    }
    shown = {
        "Tagger": method.tagger,
        "Languages": method.languages,
        "Encoder": encoding and f"{encoding.encoder} ({encoding.layers} layers)",
        "Positive set": method.positive_set,
        "Similarity filter": "on" if method.similarity_filter else "off",
        "Share drawn at random": method.audit_share,
        "Share of wrong pre-fills kept": plan.accept,
        "Share of other spans with a slip": plan.slip,
        "Target F1 of the corpus": plan.corpus_f1,
        "Target recall of the corpus": plan.corpus_recall,
        "Terms": sum(map(len, method.terms.values())),
        "Teachers": ", ".join(filter(method.learns_from, versions_in(simulation.pool))),
        "Schedule": plan.schedule,
        "Batch": plan.batch,
        "Token budgets": ", ".join(f"{budget:,}" for budget in plan.tokens),
        "Sentence budget": plan.sentences,
        "Target F1": f"{simulation.full_f1:.1f}, as on all" if plan.match_full else plan.target_f1,
        "Seeds": seeds,
        "nextspan": __version__,
    }
    return {**sizes, **{name: value for name, value in shown.items() if value}}
