"""A corpus, written as each tool writes it. A sentence is its words, and spans over tokens."""

import csv
import io
import json
from itertools import accumulate

import openpyxl

PLACES = {  # of a lone token, and of the first, inner and last tokens of a longer span
    "IOB2": "BBII",
    "IOE": "EIIE",
    "BIOES": "SBIE",
    "BILOU": "UBIL",
    "BMES": "SBME",
}


def text(sentence):
    return " ".join(sentence[0])


def spans(sentence):
    starts = [0, *accumulate(len(word) + 1 for word in sentence[0])]
    return [(starts[first], starts[stop] - 1, label) for first, stop, label in sentence[1]]


def tags(sentence, scheme="IOB2", form="{0}-{1}"):
    found, (lone, opening, inner, last) = ["O"] * len(sentence[0]), PLACES[scheme]
    for first, stop, label in sentence[1]:
        places = lone if stop - first == 1 else opening + inner * (stop - first - 2) + last
        found[first:stop] = [form.format(place, label) for place in places]
    return found


def columns(row="{word}\t{tag}", head="", **scheme):
    def block(sentence):
        pairs = enumerate(zip(sentence[0], tags(sentence, **scheme), strict=True))
        return head + "".join(row.format(n=n, m=n + 1, word=w, tag=t) + "\n" for n, (w, t) in pairs)

    return lambda corpus: "\n".join(map(block, corpus))


def lines(record):
    return lambda corpus: "".join(json.dumps(record(s), ensure_ascii=False) + "\n" for s in corpus)


def listed(record):
    return lambda corpus: json.dumps([*map(record, corpus)], indent=2)


def keyed(sentence, start="start", end="end", **more):
    return [{start: a, end: b, "label": label, **more} for a, b, label in spans(sentence)]


def values(sentence):
    whole = text(sentence)
    return [
        {"start": a, "end": b, "text": whole[a:b], "labels": [c]} for a, b, c in spans(sentence)
    ]


def task(sentence, key="annotations"):
    names = {"type": "labels", "from_name": "ner", "to_name": "body"}
    result = [names | {"value": value} for value in values(sentence)]
    return {"data": {"body": text(sentence), "source": "log"}, key: [{"result": result}]}


def table(rows, separator=","):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows(rows)
    return content.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def token_rows(corpus):
    yield ["Sentence #", "Word", "POS", "Tag"]
    for number, sentence in enumerate(corpus):
        for place, (word, tag) in enumerate(zip(sentence[0], tags(sentence), strict=True)):
            yield ["" if place else f"Sentence: {number}", word, "NN", tag]


def flat_tasks(corpus):
    for id, each in enumerate(corpus, 1):
        yield {"text": text(each), "id": id, "ner": values(each), "annotation_id": id}


def task_rows(corpus):
    yield ["annotation_id", "id", "ner", "text"]
    for each in flat_tasks(corpus):
        yield [each["id"], each["id"], json.dumps(each["ner"]) if each["ner"] else "", each["text"]]


def spacy_docs(corpus):
    from spacy.tokens import Doc, Span
    from spacy.vocab import Vocab

    for words, marked in corpus:
        doc = Doc(Vocab(), words, [True] * (len(words) - 1) + [False])
        doc.ents = [Span(doc, *each) for each in marked]
        yield doc


def docbin(corpus):
    from spacy.tokens import DocBin

    return DocBin(docs=spacy_docs(corpus)).to_bytes()


def spacy_2(corpus):
    from spacy.training import docs_to_json

    docs = [*spacy_docs(corpus)]
    for token in (token for doc in docs for token in doc):
        token.is_sent_start = token.i == 0
    return json.dumps([docs_to_json(docs)])


def brat(corpus):
    written = {}
    for number, each in enumerate(corpus):
        bounds = [f"T{a}\t{c} {a} {b}\t{text(each)[a:b]}\n" for a, b, c in spans(each)]
        written |= {f"{number:03}.txt": text(each), f"{number:03}.ann": "".join(bounds)}
    return written


TAG_NAMES = ["O", "B-PER", "I-PER", "B-work-of-art", "I-work-of-art"]
OFFSETS = {"start": "start_offset", "end": "end_offset"}

# By file name. Each gives text, bytes, or a folder's files.
FORMS = {
    **{f"{name}.conll": columns(scheme=name) for name in PLACES},
    "suffix.conll": columns(scheme="BIOES", form="{1}-{0}"),
    "io.conll": columns(form="{1}"),
    "from-zero.tsv": columns("{n}\t{word}\t{tag}"),
    "chunks.txt": columns("{word} NN I-NP {tag}"),
    "misc.conllu": columns("{m}\t{word}\t_\tX\t_\t_\t0\tdep\t_\tX=No|name={tag}", "# text = x\n"),
    "tokens.csv": lambda corpus: table(token_rows(corpus), ";"),
    "tokens.tsv": lambda corpus: "".join("\t".join(row) + "\n" for row in token_rows(corpus)),
    "tokens.xlsx": lambda corpus: workbook(ner=token_rows(corpus)),
    "datasets.jsonl": lines(
        lambda s: {"tokens": s[0], "ner_tags": [*map(TAG_NAMES.index, tags(s))]}
    ),
    "doccano.jsonl": lines(lambda s: {"text": text(s), "label": spans(s), "Comments": []}),
    "doccano-data.jsonl": lines(lambda s: {"id": 1, "data": text(s), "label": spans(s)}),
    "doccano-labels.jsonl": lines(lambda s: {"text": text(s), "labels": spans(s), "meta": {}}),
    "doccano-relations.jsonl": lines(lambda s: {"text": text(s), "entities": keyed(s, **OFFSETS)}),
    "doccano-old.json": lines(
        lambda s: {"text": text(s), "annotations": keyed(s, **OFFSETS, user=1)}
    ),
    "prodigy.jsonl": lines(
        lambda s: (
            {"text": text(s), "tokens": [{}], "answer": "accept"}
            | ({"spans": keyed(s)} if s[1] else {})
        )
    ),
    "spacy-pairs.json": listed(lambda s: [text(s), {"entities": spans(s)}]),
    "spacy-pairs.jsonl": lines(lambda s: [text(s), {"entities": spans(s)}]),
    "spacy-annotator.json": lambda corpus: json.dumps(
        {"classes": ["PER"], "annotations": [[text(s), {"entities": spans(s)}] for s in corpus]}
    ),
    "spacy-docs.json": lambda corpus: json.dumps([doc.to_json() for doc in spacy_docs(corpus)]),
    "spacy-2.json": spacy_2,
    "docs.spacy": docbin,
    "brat": brat,
    "studio.json": listed(task),
    "studio-old.json": listed(lambda s: task(s, "completions")),
    "studio-min.json": lambda corpus: json.dumps([*flat_tasks(corpus)]),
    "studio.csv": lambda corpus: table(task_rows(corpus)),
    "studio.tsv": lambda corpus: table(task_rows(corpus), "\t"),
}


def write(path, content):
    if isinstance(content, dict):
        for name, each in content.items():
            write(path / name, each)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
