"""`train --fast`, on a pretrained encoder."""

import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from nextspan import load
from nextspan.core import DEFAULT_SEGMENTER, NextspanError
from nextspan.encoders.encoding import Encoding
from nextspan.importing.configs import label_config
from nextspan.importing.content import result_of
from nextspan.inference.distillation import train_fast
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.student_texts import StudentTexts
from nextspan.models.student import training
from tests.support import facts
from tests.support.backend import nextspan
from tests.support.contracts import CLAUSES, KIND, contract, kind_of
from tests.support.letters import letters, names_in
from tests.support.scoring import f1_of
from tests.support.standin import Served

pytestmark = pytest.mark.slow

NEW = letters(60, seed=1)
TEXTS = [example.document.text for example in NEW]


def distilled(served, **options):
    """What `train --fast` says, and its folder. The made-up texts are learned in few steps."""
    out = served.folder / "fast"
    with mock.patch.object(training, "_FEWEST_STEPS", 60):
        return train_fast(served.export()[1], out, served.settings.cache_dir, **options), out


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("fast"), letters(150), tagger="quick", audit_share=0.5)
    for _ in range(5):
        served.settle()
        for row in served.studio.order()[:8]:
            served.label(row["task"])
    served.settle()
    served.said, served.fast = distilled(served)
    return served


def test_it_is_scored_and_hands_over_little_and_the_same_in_any_batch(project):
    assert "random tasks that neither learned from" in project.said
    assert "| Person |" in (project.fast / "README.md").read_text()
    tagger = load(project.fast)
    with mock.patch.object(
        Encoding, "vectors", autospec=True, side_effect=Encoding.vectors
    ) as read:
        tagged = tagger.tag(TEXTS)
    handed_over = sum(len(document) for call in read.call_args_list for document in call.args[1])
    assert 0 < handed_over < 0.3 * sum(len(example.document) for example in NEW)
    assert f1_of([example.spans for example in NEW], tagged) > 97
    alone = [spans for text in TEXTS for spans in tagger.tag([text])]
    assert f1_of([[tuple(span.values()) for span in spans] for spans in alone], tagged) == 100
    assert tagger.tag(["", " ", "\ud83d"])[:2] == [[], []]
    assert sorted(tagger.rank(TEXTS[:5])) == list(range(5))
    assert tagger.version != load(project.folder / "export").version


def test_the_student_learns_boilerplate_but_no_sentence_that_only_a_random_task_has(project):
    texts = StudentTexts.of(project.folder / "export", DEFAULT_SEGMENTER)
    learned = "\n".join(document.text for document in texts.learned)
    assert "Nothing else is new" in learned
    names = [name for example in texts.held_out for name in names_in(example) if " " in name]
    assert names and not any(name in learned for name in names)


def test_its_recall_is_its_own_and_no_higher_than_the_full_taggers(project, tmp_path):
    fast, full = (
        LoadedTagger(f).thresholds.estimate for f in (project.fast, project.folder / "export")
    )
    assert fast.at(8).low < full.at(8).low
    (tmp_path / "in.txt").write_text("\n".join(TEXTS))
    done = nextspan("redact", project.fast, tmp_path / "in.txt", "--out", tmp_path / "out")
    assert done.returncode == 0 and "of the true spans are covered" in done.stdout


def test_it_works_in_threads_and_after_a_fork(project):
    for folder in (project.fast, project.folder / "export"):
        tagger = load(folder)
        halves = [TEXTS[:20], TEXTS[20:40]]
        wanted = [[tuple(s.values()) for s in spans] for spans in tagger.tag(TEXTS[:40])]
        with ThreadPoolExecutor(2) as pool:
            assert f1_of(wanted, sum(pool.map(tagger.tag, halves), [])) == 100
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert f1_of(wanted, sum(pool.map_async(tagger.tag, halves).get(200), [])) == 100


def test_what_cannot_be_distilled_or_loaded_is_named(project, tmp_path):
    with pytest.raises(NextspanError, match="export --all"):
        train_fast(project.fast, tmp_path / "out", tmp_path)
    assert "goes with --fast" in nextspan("train", tmp_path, "--out", "x", "--hand-over", 5).stderr
    shutil.copytree(project.fast / "tagger", tmp_path / "tagger")
    (tmp_path / "tagger" / "student.npz").write_bytes(b"PK")
    with pytest.raises(NextspanError, match="damaged"):
        load(tmp_path)


def test_it_keeps_attributes_concepts_and_relations(tmp_path):
    *old, new = facts.reports(161)
    served = Served(tmp_path, old, config=facts.CONFIG, tagger="quick")
    for id, example in enumerate(old[:40], 1):
        served.studio.annotate(id, result_of(example, facts.CONFIG))
    served.settle()
    said, out = distilled(served)
    (line,) = load(out).annotate([new.document.text])
    assert facts.said_in(line | {"text": new.document.text}) == facts.said_by(new)
    assert "Too few random tasks" in said


def test_it_keeps_long_spans_and_choices_with_no_encoder(tmp_path):
    *old, new = (contract(number, others=6) for number in range(21))
    config = label_config(list(CLAUSES)).replace("</View>", f"{KIND}</View>")
    served = Served(tmp_path, old, config=config, tagger="quick")
    for id, example in enumerate(old[:9], 1):
        served.studio.annotate(id, result_of(example, config))
    served.settle()
    _, out = distilled(served, handed_over=0)
    with mock.patch.object(Encoding, "load", side_effect=AssertionError):
        (line,) = load(out).annotate([new.document.text])
    assert f1_of([new.spans], [line["spans"]]) == 100
    assert line["choices"] == {"kind": kind_of(new.document.text)}
