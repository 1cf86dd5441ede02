"""A project's encoder and sentence splitter follow its texts."""

import json

import pytest

import nextspan
from nextspan.core import NextspanError
from nextspan.encoders.encoding import Encoding
from nextspan.service.context import Context
from nextspan.service.store import RoundState, schedule
from tests.support.datasets import EXAMPLES
from tests.support.languages import GERMAN_DATES, KOREAN
from tests.support.standin import Served, lines_of

ENGLISH, MULTILINGUAL = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"


def serving(served):
    return Context(served.project, served.settings).best_tagger().spec.encoding.encoder


def test_german_dates_are_one_sentence_and_are_exported_as_labelled(tmp_path):
    config = '<View><Labels name="label" toName="text"><Label value="Date"/></Labels>'
    config += '<Text name="text" value="$text"/></View>'
    served = Served(tmp_path, GERMAN_DATES, labelled=5, config=config)
    status = served.settle()
    assert (status["languages"], status["encoder"], status["adjusted"]) == (["de"], None, {})
    out = served.export()[1]
    assert (out / "train.conll").read_text("utf-8").count("\n\n") == 5
    found = nextspan.load(out).tag([each.document.text for each in GERMAN_DATES])
    assert [[(s["start"], s["end"]) for s in own] for own in found] == [
        [each.spans[0].offsets] for each in GERMAN_DATES
    ]


def test_a_team_keeps_its_offsets_inside_words(tmp_path):
    served = Served(tmp_path, KOREAN[:60])
    for task in [*served.gold][:40]:
        served.label(task, completed_by=1 + task % 2)
    served.settle("aggregate")
    served.settle("review")
    said, out = served.export()
    assert "split the word there" in said
    for line, example in zip(lines_of(out / "corpus.jsonl"), KOREAN, strict=False):
        assert [(s["start"], s["end"]) for s in line["spans"]] == [s.offsets for s in example.spans]
    assert not any("corrected" in line for line in lines_of(out / "labelled.jsonl"))


@pytest.mark.slow
def test_the_old_tagger_serves_until_the_new_one_has_learned_every_label(tmp_path, monkeypatch):
    served = Served(tmp_path, EXAMPLES[:130], labelled=110, tagger="dense")
    assert served.settle()["encoder"] == ENGLISH
    for example in (*KOREAN[:40], *GERMAN_DATES * 60):
        served.add(example)

    def unreachable(encoding, load=Encoding.load):
        if encoding.encoder == MULTILINGUAL:
            raise NextspanError("Cannot load the encoder.")
        return load(encoding)

    with monkeypatch.context() as patch:
        patch.setattr(Encoding, "load", unreachable)
        status = served.settle()
    assert (status["state"], status["encoder"]) == ("idle", ENGLISH)
    assert "the tagger stays as it is for now. Cannot load" in status["warnings"][0]

    state = RoundState.of(served.project)
    state.retry_encoder = 0
    state.save(served.project)
    served.run("round")
    served.label(111)
    served.run("round")
    assert (serving(served), served.status()["learned"]) == (ENGLISH, 111)
    assert "serves until then" in served.status()["warnings"][0]
    while serving(served) == ENGLISH:
        served.restart()
        served.run("encode" if schedule.backlog(served.project) else "round")
        assert served.status()["learned"] == 111
    status = served.settle()
    assert (status["encoder"], status["languages"][0], status["warnings"]) == (
        MULTILINGUAL,
        "de",
        [],
    )

    assert not served.project.db.rows("held_out")  # task 111's was by the old tagger

    def cached():
        indexes = served.settings.cache_dir.glob("*/*/index.json")
        return sum(len(json.loads(path.read_text())["rows"]) for path in indexes)

    before = cached()
    for task in [id for id, each in served.gold.items() if each is GERMAN_DATES[0]]:
        del served.studio.tasks[task]
    served.settle()
    assert cached() == before - 2  # under either encoder, and either language's sentences
