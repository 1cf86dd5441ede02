import shutil

import spacy
from hypothesis import given

import nextspan
from nextspan.core import Document, Example, Labels, Span
from nextspan.formats.corpus import read_corpus
from nextspan.models.export import save_tagger
from nextspan.models.spacy_component import write_docbin
from tests.support.backend import python
from tests.support.datasets import EXAMPLES, round_of
from tests.support.texts import texts


def test_spacy_finds_the_component_and_a_saved_pipeline_needs_no_export(tmp_path):
    export, text = tmp_path / "export", EXAMPLES[0].document.text
    save_tagger(round_of(EXAMPLES[:40], [], None, tagger="lexical").tagger, export)
    (expected,) = nextspan.load(export).tag([text])
    nlp = spacy.blank("en")
    nlp.add_pipe("nextspan", config={"path": str(export)})
    doc, blank = nlp.pipe([text, ""])
    assert [(e.start_char, e.end_char, e.label_) for e in doc.ents] == [
        s[:3] for s in EXAMPLES[0].spans
    ]
    assert (
        doc.spans["nextspan"].attrs["scores"] == [s["score"] for s in expected] and not blank.ents
    )
    ruler = nlp.add_pipe("entity_ruler", first=True)
    ruler.add_patterns([{"label": "Theirs", "pattern": doc[0].text}])
    nlp.to_disk(tmp_path / "pipeline")
    shutil.rmtree(export)
    program = (
        "import spacy, sys; print(*(e.label_ for e in spacy.load(sys.argv[1])(sys.argv[2]).ents))"
    )
    done = python("-c", program, tmp_path / "pipeline", text)
    assert done.stdout.split() == ["Theirs", *(s["label"] for s in expected[1:])], done.stderr


@given(texts)
def test_a_docbin_keeps_the_text_and_its_spans(tmp_path_factory, text):
    document = Document.from_text(f"{text.encode('utf-8', 'replace').decode()} Anna")
    spans = [Span(int(document.starts[0]), int(document.ends[-1]), "All")]
    write_docbin(
        path := tmp_path_factory.getbasetemp() / "a.spacy", [Example(document, Labels(spans))]
    )
    (read,) = read_corpus(path)
    assert (read.document.text, read.spans) == (document.text, spans)
