"""Rounds that go on from the last fit, against rounds from nothing."""

import random
import shutil
from dataclasses import replace

import pytest

from nextspan.active import incremental
from nextspan.core import files
from nextspan.core.scores import counts_by_label, overall
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.service.round import fits
from nextspan.service.store import Store, schedule
from nextspan.settings import Method
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation
from tests.support.datasets import BANKS, EXAMPLES, batch_of, dataset_of, example, tagged
from tests.support.pages import dialogue_config
from tests.support.waiting import until

METHOD, POOL, TEST = Method(), EXAMPLES[:200], EXAMPLES[200:]


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(incremental, "_SMALL", 0)
    monkeypatch.setattr(incremental, "_HEAD", 500)


def next_round(cache, labelled, pool, fit, **options):
    dataset = dataset_of(labelled, pool, METHOD, cache)
    return incremental.next_round(dataset, METHOD, fit, seed=0, batch=5, **options)


@pytest.mark.parametrize("quick", [0, incremental._QUICK], ids=["large", "small"])
@pytest.mark.slow
def test_after_any_history_the_tagger_is_as_good_as_one_from_nothing(cache_dir, monkeypatch, quick):
    monkeypatch.setattr(incremental, "_QUICK", quick)
    rng, labelled, fit, gaps = random.Random(0), dict(enumerate(POOL[:50])), None, []
    test, updates = batch_of(TEST, METHOD.spec.encoding, cache_dir), 0

    def f1(step):
        return overall(counts_by_label([e.spans for e in TEST], step.result.tagger.tag(test))).f1

    for turn in range(1, 61):
        event = rng.choices(["label", "spoil", "mend", "delete", "restart"], [24, 2, 3, 2, 1])[0]
        free, task = [n for n in range(len(POOL)) if n not in labelled], rng.choice([*labelled])
        labelled |= {n: POOL[n] for n in rng.sample(free, 2) if event == "label"}
        if event == "delete":
            del labelled[task]
        elif event == "spoil":
            labelled[task] = POOL[task].with_spans([])
        elif event == "mend":
            labelled = {n: POOL[n] for n in labelled}
        parts = [*labelled.values()], [e for n, e in enumerate(POOL) if n not in labelled]
        step = next_round(cache_dir, *parts, None if event == "restart" else fit)
        assert sorted(step.result.ranking) == [*range(len(labelled), len(POOL))]
        updates += step.fit is fit
        fresh = next_round(cache_dir, *parts, None) if step.wants_fit or not turn % 6 else None
        if fresh and step.is_whole:
            gaps.append(f1(step) - f1(fresh))
        assert step.is_whole or step.wants_fit
        fit = fresh.fit if step.wants_fit else step.fit
    assert updates > 35 and sum(gaps) / len(gaps) > -0.5 and min(gaps) > -3


def test_an_update_learns_a_correction_in_every_layer_and_ranks_new_texts(cache_dir):
    labelled, text = POOL[:70] + BANKS, "A zebra left the Bank of Zork."
    fit = next_round(cache_dir, labelled, POOL[70:], None).fit
    new = example(text, ("zebra", "Person"), ("Bank of Zork", "Organisation"), ("Zork", "Person"))
    odd = example("Qux Vrell of Blorn Zib met Xantho near Yrr")
    step = next_round(cache_dir, [*labelled, new], [*POOL[70:], odd], fit)
    assert step.fit is fit and step.is_whole and not step.wants_fit
    assert tagged(step.result.tagger, cache_dir, text) == [
        [(text[a:b], k) for a, b, k, _ in new.spans]
    ]
    assert len(POOL) + len(BANKS) + 1 in step.result.ranking[:10]


def test_the_first_span_over_two_turns_is_learned_by_an_update(cache_dir):
    layers, text = parse_config(dialogue_config()).layers, "We fly to New\n\nZork soon."
    labelled = [replace(each, layers=layers) for each in POOL[:70]]
    fit = next_round(cache_dir, labelled, POOL[70:], None).fit
    step = next_round(cache_dir, [*labelled, example(text, ("New\n\nZork", "Place"))], [], fit)
    assert step.fit is fit
    assert tagged(step.result.tagger, cache_dir, text) == [[("New\n\nZork", "Place")]]


def test_labels_in_bulk_are_counted_as_they_are_learned(cache_dir, monkeypatch, tmp_path):
    monkeypatch.setattr(incremental, "_QUICK", 0)
    monkeypatch.setattr(incremental, "_MOST_NEW", 100)
    project = Store(tmp_path).project(1)
    project.folder.mkdir(parents=True)
    few, many = (dataset_of(POOL[:n], POOL[n:], METHOD, cache_dir) for n in (20, 120))
    fits.next_round(project, few, METHOD, 5)
    step = fits.next_round(project, many, METHOD, 5)
    assert 20 < step.learned < 40 and not step.is_whole
    fits.renew(project)
    until(lambda: schedule.markers_of(project).asked("round"))
    step = fits.next_round(project, many, METHOD, 5)
    assert step.learned == 120 and step.is_whole


def test_a_simulation_that_is_resumed_between_fits_gives_the_same_curve(cache_dir, tmp_path):
    def simulation(name):
        plan = Plan("fixed", 2, sentences=60)
        return Simulation(POOL, TEST, METHOD, plan, out=tmp_path / name, cache=cache_dir)

    def copy_between_fits(_):
        run = files.read_json(tmp_path / "a/runs/coverage-0.json")
        if len(run["chosen"]) > max(run["fitted"][0] + 2, 40) and not (tmp_path / "b").exists():
            shutil.copytree(tmp_path / "a", tmp_path / "b")

    whole = simulation("a").run("coverage", 0, copy_between_fits)
    assert not files.read_json(tmp_path / "b/runs/coverage-0.json")["finished"]
    resumed = simulation("b").run("coverage", 0)
    assert resumed.chosen == whole.chosen
    assert [each["corpus"] for each in resumed.rounds] == [each["corpus"] for each in whole.rounds]
