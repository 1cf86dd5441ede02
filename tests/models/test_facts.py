import numpy as np
import pytest

from nextspan.active import facts, learning
from nextspan.core import CONCEPTS, RELATIONS, Document, Fact, FactType, Labels, Span
from nextspan.models import Batch
from nextspan.models.facts import names
from nextspan.models.facts.candidates import Reach, mentions_in, pairs_in
from nextspan.models.facts.knowledge_base import KnowledgeBase, write_knowledge_base
from nextspan.models.facts.linker import Linker
from nextspan.settings import Method
from tests.support.datasets import dataset_of, example
from tests.support.facts import TYPES, report, reports

LABELS = ("Drug", "Effect")


def dataset(labelled, pool, method, cache, types=TYPES):
    given = dict(enumerate(each.trimmed for each in labelled))
    found = dataset_of(labelled, pool, method, cache, LABELS)
    return found._replace(facts=facts.FactData(types, given, None, LABELS))


def test_the_pairs_grow_in_step_with_a_documents_length():
    def pairs(count):
        batch = Batch.of([Document.from_text("a " * count)])
        (mentions,) = mentions_in(batch, [[Span(2 * n, 2 * n + 1, "A") for n in range(count)]])
        return sum(1 for _ in pairs_in(mentions, Reach({("A", "A")}, 500, 100)))

    assert pairs(2000) < 12 * pairs(200)


@pytest.mark.parametrize(
    ("text", "pieces", "wanted"),
    [
        (
            "Adenomatous polyposis coli (APC) is rare. Mild APC",
            ["Mild APC"],
            "mild adenomatous polyposis coli",
        ),
        ("Myotonic dystrophy (DM) is rare.", ["Myotonic dystrophy", "DM"], "myotonic dystrophy"),
        ("It is rare (DM).", ["DM"], "dm"),
        ("Type II tumours", ["Type II tumours"], "type 2 tumour"),
    ],
)
def test_abbreviations_are_followed_where_the_document_defines_them(text, pieces, wanted):
    spans = example(text, *((piece, "A") for piece in pieces)).spans
    assert names.spelt_out(text, spans, text)[-1] == wanted


def test_with_no_vocabulary_only_a_near_name_of_the_same_label_is_reused():
    def linked(text, label="Effect"):
        batch = Batch.of([Document.from_text(text)])
        found = linker.predict(batch, mentions_in(batch, [[Span(0, len(text), label)]]))
        return [fact.value for _, fact in found]

    known = {"persistent dry cough": "D2", "type 1 diabetes": "D5"}
    given = [
        Labels([Span(0, len(n), "Effect")], facts=[Fact(CONCEPTS, (0, len(n)), id)])
        for n, id in known.items()
    ]
    linker = Linker.of(
        FactType(CONCEPTS), Batch.of([*map(Document.from_text, known)]), given, None, {}
    )
    assert linked("Dry coughs, persistent") == linked("a persistent dry cough") == ["D2"]
    assert (
        linked("dry skin")
        == linked("persistent dry cough", "Drug")
        == linked("type 2 diabetes")
        == []
    )


def test_the_queue_values_doubt_in_relations(cache_dir):
    known = [report(n % 2, drug, "rash", n) for n, drug in enumerate(["velorin", "lumicort"] * 10)]
    known = [
        *known,
        *(
            example(f"{w} is known.", (w, label))
            for w, label in (("rash", "Effect"), ("velorin", "Drug"))
        ),
    ]
    pool = [report(n % 2, "velorin", "rash", 30 + n) for n in range(6)]
    pool.append(example("On day 3, the rash had been velorin in the patient."))
    method, places = Method(), []
    for types in ([FactType(RELATIONS, ("causes", "treats"))], []):
        data = dataset(known, pool, method, cache_dir, types)
        tagger = learning.train(data, method, seed=0)
        batch = data.tasks.take(data.pool)
        doubt = facts.entropy(tagger, batch, [crf.infer(batch) for crf in tagger.crfs])
        places.append(
            doubt if doubt is None else int(np.argmax([own.sum() for own in batch.split(doubt)]))
        )
    assert places == [6, None]


def test_an_update_learns_a_new_relation_without_the_earlier_labels(monkeypatch):
    monkeypatch.setattr(facts, "_SETTLED", 10)
    examples, method = reports(80), Method(tagger="lexical")
    old = [each for n, each in enumerate(examples) if n % 4 != 1]
    data = dataset([*old, *examples[1:40:4]], [], method, None)
    first, new = data.labelled[: len(old)], data.labelled[len(old) :]
    before = facts.train(data.facts, data.tasks, first, data.pool, bool)
    after = facts.train(data.facts, data.tasks, data.labelled, data.pool, bool, (before, new))
    assert after.parts[-1].examples == before.parts[-1].examples + len(new)
    tried = examples[60:]
    batch, spans = Batch.of([each.document for each in tried]), [each.spans for each in tried]
    right = [
        [
            {f.key for f in own} == {f.key for f in e.labels.facts}
            for own, e in zip(model.predict(batch, spans), tried, strict=True)
        ]
        for model in (before, after)
    ]
    assert right[0].count(False) == 5 and all(right[1])


@pytest.mark.parametrize("has_vocabulary", [True, False])
def test_signs_tell_concepts_apart(tmp_path, has_vocabulary):
    listed = {"S1": "C", "S2": "C++", "S3": "C#", "B1": "KX2+ tumour", "B2": "KX2- tumour"}
    batch = Batch.of([Document.from_text(name) for name in listed.values()])
    spans = [[Span(0, len(name), "Thing")] for name in listed.values()]
    folder = write_knowledge_base({id: [name] for id, name in listed.items()}, tmp_path)
    base, offered = (KnowledgeBase(folder), {}) if has_vocabulary else (None, listed)
    linker = Linker.of(FactType(CONCEPTS), batch, [*map(Labels, spans)], base, offered)
    assert [fact.value for _, fact in linker.predict(batch, mentions_in(batch, spans))] == [*listed]
