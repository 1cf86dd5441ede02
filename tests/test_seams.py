"""A new kind of job, tagger or file format is one function and one row, as the docs say."""

from dataclasses import replace

import nextspan
from nextspan.core.document import Document
from nextspan.core.labels import Span
from nextspan.core.segmenter import Segmenter
from nextspan.formats import corpus
from nextspan.models import learners
from nextspan.models.tagger import Tagger
from nextspan.service.jobs import table
from nextspan.service.store import schedule
from nextspan.service.workers.watch import Watch
from tests.support.datasets import EXAMPLES, example, round_of
from tests.support.standin import Served


def test_a_new_kind_of_job_is_run_rested_and_counted(tmp_path, monkeypatch):
    served, seen = Served(tmp_path, EXAMPLES[:3], 1), []
    kind = table.JobKind(lambda context: seen.append(context.project.id), rest=lambda _: 60)
    monkeypatch.setitem(table.JOBS, "count", kind)
    served.settle("count")
    assert seen == [1] and 'jobs_total{job="count"' in served.routes.get("/metrics").text
    schedule.ask(served.project, "count")
    assert Watch(served.settings, ["count"]).free_jobs() == []


def test_a_new_tagger_is_chosen_trained_and_exported(tmp_path, monkeypatch):
    monkeypatch.setitem(learners.LEARNERS, "words", learners.CRFsuite(lambda word: [word[0]]))
    served = Served(tmp_path, EXAMPLES[:3] * 9, 26, tagger="words")
    served.settle()
    (found,) = nextspan.load(served.export()[1]).tag([EXAMPLES[0].document.text])
    assert [Span(**span).key for span in found] == [span.key for span in EXAMPLES[0].spans]


def test_a_new_file_format_is_read(tmp_path, monkeypatch):
    row = (lambda file: file.suffix == ".names", lambda file: [example(file.content, ("Bo", "A"))])
    monkeypatch.setattr(corpus, "FORMATS", {"names": row} | corpus.FORMATS)
    (tmp_path / "a.names").write_text("Bo ran")
    assert corpus.read_corpus(tmp_path / "a.names")[0].spans == [Span(0, 2, "A")]


def test_a_tagger_keeps_its_segmenter(tmp_path):
    tagger, german = round_of(EXAMPLES[:9], [], None, tagger="lexical").tagger, Segmenter("de")
    replace(tagger, spec=replace(tagger.spec, segmenter=german)).save(tmp_path / "tagger")
    assert Tagger.load(tmp_path / "tagger").spec.segmenter == german
    text = "Er kam am 3. Oktober nach Berlin, bzw. Potsdam."
    assert Document.from_text(text, german).key != Document.from_text(text).key
