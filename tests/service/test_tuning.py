"""While nobody labels, a fine-tuned model is trained, tried, and put beside the tagger."""

import json

import pytest

import nextspan
from nextspan.evaluation import tuning
from nextspan.evaluation.tuning import Trial, Tuning
from nextspan.inference.distillation import train_fast
from nextspan.models import Batch
from nextspan.models.export import read_tagger
from nextspan.models.finetuning import data
from nextspan.models.finetuning.training import Training
from nextspan.service.context import Context
from nextspan.service.jobs import tune
from nextspan.service.store import held_out, schedule
from nextspan.service.store.tuning import TuningState
from tests.service.test_config_changes import rename
from tests.support.backend import nextspan as command
from tests.support.datasets import EXAMPLES, example
from tests.support.standin import Served, lines_of

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def little_training(monkeypatch):
    monkeypatch.setattr(data, "_PEOPLES_TOKENS", 1)
    monkeypatch.setattr(data, "_TAGGERS_TOKENS", 300)
    monkeypatch.setattr(tuning, "_FEWEST_TOKENS", 800)


@pytest.fixture
def served(tmp_path, tiny_encoder):
    served = Served(tmp_path, EXAMPLES[:150], 80, tagger="dense", encoder=str(tiny_encoder))
    served.settle("review", "refresh")
    return served


@pytest.fixture
def verdicts(monkeypatch):
    """What the next trials say, since a model of random weights is no better or worse."""
    listed = []
    real = Tuning.trial

    def trial(self):
        assert real(self).tasks > 5
        return Trial(10, 80, listed.pop(0))

    monkeypatch.setattr(Tuning, "trial", trial)
    return listed


def pause(served):
    """Nobody labels for a while, and a poll comes."""
    served.settle("review", "refresh")
    schedule.mark(served.project, "stage-training", -tune.IDLE_SECONDS - 1)
    served.run("round")
    if schedule.markers_of(served.project).is_pending("tune"):
        served.run("tune")
    return served.settle("review", "refresh")


def model_of(served):
    return Context(served.project, served.settings).best_tagger().fine_tuned


def test_a_model_takes_over_only_if_it_is_no_worse_and_is_renewed_as_labels_grow(served, verdicts):
    served.run("round")
    assert not schedule.markers_of(served.project).is_pending("tune"), "a label has just come"
    verdicts += [79.9, 80, 81]
    assert pause(served)["tagger"] == "dense" and len(verdicts) == 2
    assert not list(served.project.fine_tuned.rglob("*.safetensors"))
    served.label(81)
    assert pause(served)["tagger"] == "dense" and len(verdicts) == 2, "too little has changed"

    for id in range(82, 108):
        served.label(id)
    status = pause(served)
    assert status["tagger"] == "tuned" and status["corpus"]["round"] == status["round"]
    assert "A fine-tuned model tags beside it" in served.routes.get("/projects/1?view=labels").text
    first = model_of(served).folder
    for id in range(108, 145):
        served.label(id)
    assert served.settle()["tagger"] == "tuned"
    context = Context(served.project, served.settings)
    recorded = held_out.current(served.project, context.record.config, context.load_data().exported)
    assert {id for id in recorded if recorded[id].is_tuned} == set(range(108, 145))
    assert pause(served)["tagger"] == "tuned" and model_of(served).folder != first


def test_training_gives_way_to_a_label_and_goes_on_where_it_was(served, verdicts, monkeypatch):
    steps = []
    real = Training.step

    def step(self):
        steps.append(self.progress)
        real(self)
        if len(steps) == 4:
            served.label(81)
            schedule.ask(served.project)

    monkeypatch.setattr(Training, "step", step)
    status = pause(served)
    assert (len(steps), status["labelled"], status["tagger"]) == (4, 81, "dense")
    served.restart()
    verdicts.append(90)
    assert pause(served)["tagger"] == "tuned"
    assert len(steps) > 6 and steps == sorted(set(steps))


def test_the_model_never_learns_the_tasks_that_it_is_tried_on(served, verdicts, monkeypatch):
    learned = []
    real = tuning.windows

    def windows(training_data, *rest):
        learned.extend(training_data.texts)
        return real(training_data, *rest)

    monkeypatch.setattr(tuning, "windows", windows)
    tried = []
    monkeypatch.setattr(tuning, "trimmed", lambda e: tried.append(e.document.text) or e.spans)
    verdicts.append(90)
    pause(served)
    assert len(learned) > 70 and len(tried) > 5 and not set(learned) & set(tried)


def test_rounds_never_run_the_model_and_exports_always_do(served, verdicts, monkeypatch, tmp_path):
    verdicts.append(90)
    pause(served)
    new = example("Nobody had met Anna in Lima before.")
    served.add(new)
    with monkeypatch.context() as patch:
        patch.setattr("nextspan.encoders.encoding._fine_tuned_models", None)
        served.label(81)
        assert served.settle("review", "refresh")["tagger"] == "tuned"

    _, out = served.export()
    lines = [line for line in lines_of(out / "corpus.jsonl") if line["by"] == "model"]
    texts = [line["text"] for line in lines]
    assert new.document.text in texts
    scores = [span["score"] for line in lines for span in line["spans"]]
    again = [span["score"] for spans in nextspan.load(out).tag(texts) for span in spans]
    assert again == pytest.approx(scores, abs=0.02)

    monkeypatch.setattr("nextspan.models.student.training._FEWEST_STEPS", 10)
    train_fast(out, tmp_path / "fast", served.settings.cache_dir)
    assert read_tagger(out).fine_tuned and not read_tagger(tmp_path / "fast").fine_tuned
    (out / "tagger/fine-tuned/config.json").unlink()
    with pytest.raises(nextspan.errors.NextspanError, match="damaged"):
        nextspan.load(out)

    changes = TuningState.of(served.project).changes
    pause(served)
    assert TuningState.of(served.project).changes == changes + 1, "it has read the new text"


def test_the_pre_fills_are_those_of_both_models(served, verdicts):
    verdicts.append(90)
    pause(served)
    context = Context(served.project, served.settings)
    rows = served.studio.order()[:5]
    batch = Batch.cached([served.gold[row["task"]].document for row in rows], context.cache())
    tagger = context.best_tagger()
    both, alone = (
        [span.score for spans in one.tag(batch) for span in spans]
        for one in (tagger, tagger.with_fine_tuned(None))
    )
    assert [region["score"] for row in rows for region in row["result"]] == both != alone


@pytest.mark.parametrize("change", ["a text leaves", "a label is renamed"])
def test_a_model_that_no_longer_fits_is_not_used_and_another_is_trained(served, verdicts, change):
    verdicts += [90, 90]
    pause(served)
    first = model_of(served).folder
    if change == "a text leaves":
        del served.studio.tasks[150]
    else:
        served.configure(served.studio.project["label_config"].replace('"Place"', '"Town"'))
        served.settle()
        rename(served, "Place", "Town")
    assert served.settle()["tagger"] == "dense" and not model_of(served)
    assert first.exists() == (change != "a text leaves")
    assert pause(served)["tagger"] == "tuned" and not first.exists()


def test_a_text_that_leaves_during_the_training_leaves_no_checkpoint(served, monkeypatch):
    real = Training.step

    def step(self):
        real(self)
        served.studio.tasks.pop(150, None)
        served.run("round")

    monkeypatch.setattr(Training, "step", step)
    pause(served)
    assert not served.project.fine_tuned.exists()


def test_a_simulation_trains_a_model_at_each_budget(tmp_path, tiny_encoder, verdicts):
    pool = tmp_path / "pool.jsonl"
    records = ({"text": e.document.text, "spans": [s._asdict() for s in e.spans]} for e in EXAMPLES)
    pool.write_text("".join(json.dumps(record) + "\n" for record in records))
    settings = {"NEXTSPAN_ENCODER": tiny_encoder, "NEXTSPAN_DATA_DIR": tmp_path / "data"}
    arguments = ["simulate", pool, "--out", tmp_path / "out", "--tagger", "tuned", "--seeds", 1]
    arguments += ["--strategy", "coverage"]
    assert "--tokens" in command(*arguments, **settings).stderr
    verdicts += [90, 70]
    done = command(*arguments, "--tokens", "100,1200,1500", **settings)
    assert not done.returncode and "too few to fine-tune" in done.stderr, done.stderr
    run = json.loads((tmp_path / "out/runs/coverage-0.json").read_text())
    assert [model["took_over"] for model in run["tunings"]] == [True, False]
    assert not list((tmp_path / "out").rglob("*.safetensors"))
