import itertools
import json

import numpy as np
import openpyxl
import pytest
import torch
import transformers

from nextspan.core import DEFAULT_SEGMENTER, Example, Labels, Span
from nextspan.core.alignment import split_at_spans
from nextspan.core.scores import counts_by_label, overall
from nextspan.errors import NextspanError
from nextspan.formats.writing import as_record
from nextspan.models import Batch
from nextspan.models.export import read_tagger, save_tagger
from nextspan.models.fine_tuned import FineTuned
from nextspan.models.finetuning import adapters, data, training
from nextspan.models.finetuning.span_pipeline import SpanPipeline, best_tags
from nextspan.models.finetuning.wordpiece import drop_straddling_pieces, word_aware
from nextspan.service.commands import train
from tests.support.backend import nextspan
from tests.support.datasets import BANKS, EXAMPLES, example, flat, paragraphs, round_of
from tests.support.plain import tagged_plainly

ROBERTA, SMALL = "FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def export(tmp_path):
    save_tagger(round_of(EXAMPLES[:5], [], None, tagger="lexical").tagger, tmp_path)
    labelled = [
        as_record(e) | {"random": n < 30} for n, e in enumerate([*EXAMPLES[:90], EXAMPLES[0]])
    ]
    corpus = [as_record(e) | {"by": "model"} for e in [*EXAMPLES[20:200], example("")]]
    for name, records in (("labelled", labelled), ("corpus", corpus)):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return tmp_path


def test_no_random_task_is_trained_on_nor_a_copy_of_one(export):
    parts = (
        {each.document.text for each in part}
        for part in data.training_data(export, DEFAULT_SEGMENTER, 1)[:3]
    )
    texts = [each.document.text for each in EXAMPLES]
    assert [*parts] == [{*texts[30:90]}, {*texts[90:200]}, {*texts[:30]}]
    (export / "corpus.jsonl").unlink()
    assert [*map(len, data.training_data(export, DEFAULT_SEGMENTER, 1)[:3])] == [60, 0, 30]


@pytest.mark.slow
def test_the_pipeline_takes_our_tokens_for_words_with_roberta_too(tmp_path):
    text = "José flew to Łódź, and (Lima)-Peru.\n<s> 北京 🚀"
    config = transformers.AutoConfig.from_pretrained(ROBERTA, num_hidden_layers=1, hidden_size=12)
    config.id2label = {0: "B-Word"}
    model = transformers.AutoModelForTokenClassification.from_config(config)
    tokenizer = word_aware(transformers.AutoTokenizer.from_pretrained(ROBERTA), model, text)
    for words in (text, "Dvořák Пётр Ἀθῆναι Nguyễn", "Aնa"):  # whether or not the corpus has them
        assert tokenizer.unk_token_id not in tokenizer(words).input_ids
    assert "ř" in "".join(tokenizer.tokenize("Dvořák"))
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    assert [
        span[:2] for span in tagged_plainly(tmp_path, [text], "usual")[0]
    ] == DEFAULT_SEGMENTER.token_ranges(text)


@pytest.mark.slow
def test_a_multilingual_vocabulary_keeps_the_characters_that_training_never_saw():
    name = "FacebookAI/xlm-roberta-base"
    config = transformers.AutoConfig.from_pretrained(name, num_hidden_layers=1, hidden_size=12)
    model = transformers.AutoModelForTokenClassification.from_config(config)
    tokenizer = word_aware(transformers.AutoTokenizer.from_pretrained(name), model, "")
    for text in ("한보람은 배를 탔다.", "東京都に住む。", "भारत की राजधानी"):
        assert "".join(tokenizer.tokenize(text)).replace("##", "") == text.replace(" ", "")


def test_a_long_text_is_learned_in_windows_that_miss_no_word(monkeypatch):
    monkeypatch.setattr(data, "_LATER", 0)
    tokenizer, (long,) = transformers.AutoTokenizer.from_pretrained(SMALL), paragraphs(1, 60)
    (windows, *_) = data.windows(data.TrainingData([long], [], []), tokenizer, *flat())
    counts = sum(each.targets.sum(axis=0) for each in windows)
    assert len(windows) > 4 and (counts.sum(), counts[1::2].sum()) == (
        len(long.document),
        len(long.spans),
    )


def test_a_script_that_takes_many_pieces_is_not_cut_short(monkeypatch):
    monkeypatch.setattr(data, "_LATER", 0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL, model_max_length=128)
    russian = example("Достопримечательность " * 120)
    (windows, *_) = data.windows(data.TrainingData([russian], [], []), tokenizer, *flat())
    assert sum(each.targets.sum() for each in windows) == 120


def test_a_small_corpus_is_repeated_so_that_it_gives_enough_steps():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL)
    by_pass = data.windows(
        data.TrainingData(EXAMPLES[:10], EXAMPLES[10:50], [], most_repeats=6), tokenizer, *flat()
    )
    assert sum(map(len, by_pass)) == 16 * 10 + 6 * 40


@pytest.mark.slow
def test_the_model_tags_without_nextspan_and_its_card_has_its_score(export, monkeypatch):
    monkeypatch.setattr(data, "_PEOPLES_TOKENS", 9000)
    monkeypatch.setattr(data, "_MOST_REPEATS", 1)
    monkeypatch.setattr(training, "_PIECES", 130)
    with pytest.raises(NextspanError, match="not empty"):
        train.train(export, export, export / "cache", SMALL)
    said = train.train(export, export / "model", export / "cache", SMALL)
    found = tagged_plainly(export / "model", [each.document.text for each in EXAMPLES[:30]])
    f1 = overall(counts_by_label([each.spans for each in EXAMPLES[:30]], found)).f1
    assert f1 > 75 and f"On 30 random tasks that it did not train on, its F1 is {f1:.1f}" in said
    assert f"{f1:.1f}" in (export / "model/README.md").read_text()
    twin = round_of(EXAMPLES[30:90], [], None, tagger="lexical").tagger
    theirs = twin.tag(Batch.of([each.document for each in EXAMPLES[:30]]))
    theirs = overall(counts_by_label([each.spans for each in EXAMPLES[:30]], theirs)).f1
    assert f"the tagger has {theirs:.1f}." in said

    tagger, batch = (
        read_tagger(export),
        Batch.of([e.document for e in (*EXAMPLES[:30], example(""))]),
    )
    truth = [*(each.spans for each in EXAMPLES[:30]), []]
    alone, both = (
        overall(counts_by_label(truth, [own.spans for own in each.annotate(batch)])).f1
        for each in (tagger, tagger.with_fine_tuned(FineTuned(export / "model")))
    )
    assert both > alone + 10


@pytest.mark.slow
def test_each_layer_gets_a_model(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "_PASSES", (30, 30))
    tagger, out = (
        round_of(BANKS + EXAMPLES[:9], [], None, tagger="lexical").tagger,
        tmp_path / "out",
    )
    save_tagger(tagger, tmp_path)
    records = (as_record(each) | {"random": False} for each in BANKS + EXAMPLES[:9])
    (tmp_path / "labelled.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    assert "layer-2 has the model of the inner spans" in train.train(
        tmp_path, out, tmp_path / "cache", SMALL
    )
    text, spans = BANKS[0].document.text, [span[:3] for span in BANKS[0].spans]
    for folder, span in zip((out, out / "layer-2"), spans, strict=True):
        assert [tuple(each[:3]) for each in tagged_plainly(folder, [text])[0]] == [span]
    (both,) = tagger.with_fine_tuned(FineTuned(out)).annotate(Batch.of([BANKS[0].document]))
    assert [span[:3] for span in both.spans] == spans


@pytest.mark.slow
def test_with_too_little_time_steps_are_left_out_and_the_card_says_so(export):
    said = train.train(export, export / "model", export / "cache", SMALL, minutes=1e-6)
    assert (
        "For lack of time" in said
        and "of the training steps" in (export / "model/README.md").read_text()
    )


def test_the_taggers_folder_alone_tags_a_workbook(export, tmp_path):
    book = openpyxl.Workbook()
    for row in (["ward", "note"], ["A", "Anna flew to Lima on Monday morning."]):
        book.active.append(row)
    book.save(path := tmp_path / "notes.xlsx")
    done = nextspan("tag", export / "tagger", path)
    line = json.loads(done.stdout)
    assert (line["ward"], line["text"]) == ("A", line["note"]) and "spans" in line


def test_the_pipeline_takes_the_likeliest_tags_in_which_each_span_has_a_beginning():
    def is_legal(path):
        steps = zip((0, *path), path, strict=False)
        return all(tag % 2 or not tag or before in (tag - 1, tag) for before, tag in steps)

    paths = list(filter(is_legal, itertools.product(range(5), repeat=4)))
    for probabilities in np.random.default_rng(0).dirichlet([0.5] * 5, (30, 4)):
        best = max(paths, key=lambda path: probabilities[range(4), path].prod())
        assert best_tags(list(probabilities)) == list(best)
    assert best_tags([]) == []


def test_spans_inside_words_are_learned_and_given_at_their_own_offsets():
    text = "Annas saw Limas"
    spans = [Span(0, 4, "Person"), Span(10, 14, "Place")]
    labelled = split_at_spans(Example(example(text).document, Labels(spans)))
    (layer,) = flat()
    vocabulary = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "an", "##na", "##s", "saw", "lima"]
    tokenizer = transformers.BertTokenizer({piece: n for n, piece in enumerate(vocabulary)})
    tokenizer.model_max_length = 128
    ((window,), *_) = data.windows(data.TrainingData([labelled], [], []), tokenizer, layer)
    config = transformers.BertConfig(
        vocab_size=9, hidden_size=12, num_hidden_layers=1, spans_inside_words=True
    )
    config.id2label = dict(enumerate(training.tags.names(layer.labels)))
    model = transformers.BertForTokenClassification(config)
    taught = 50 * torch.from_numpy(window.targets)[None]
    model.classifier.register_forward_hook(lambda *_: taught)
    found = SpanPipeline(model=model, tokenizer=tokenizer)(text)
    assert [Span(e["start"], e["end"], e["entity_group"]) for e in found] == spans


def test_no_piece_lies_across_a_spans_edge_if_smaller_ones_can_spell_it(tmp_path):
    letters = [prefix + letter for letter in "lima" for prefix in ("", "##")]
    vocabulary = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "limans", "liman", "lima", "oslos", *letters]
    vocabulary += "##n", "##s", "##ns"
    tokenizer = transformers.BertTokenizer({piece: n for n, piece in enumerate(vocabulary)})
    text = "Limans Oslos Xs"
    spans = [Span(0, 4, "Place"), Span(7, 11, "Place"), Span(13, 14, "Place")]
    drop_straddling_pieces(tokenizer, [Example(example(text).document, Labels(spans))])
    tokenizer.save_pretrained(tmp_path)
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path)
    ids = saved(text, add_special_tokens=False).input_ids
    assert [vocabulary[id] for id in ids] == ["lima", "##ns", "oslos", "[UNK]"]


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="x86 only")
def test_eight_bits_give_nearly_the_gradient_of_single_precision_and_leave_the_weights():
    def gradient_and_logits(quantised):
        model, tokenizer = training.load_pretrained(SMALL, None, flat()[0].labels)
        adapters.adapt(model.eval(), torch.float32)
        ids = tokenizer(EXAMPLES[0].document.text, return_tensors="pt").input_ids
        if quantised:
            adapters.quantise(model, lambda: model(ids))
        model(ids, labels=torch.zeros_like(ids)).loss.backward()
        lowest = next(layer for layer in model.modules() if isinstance(layer, adapters.Adapted))
        adapters.merge(model)
        return lowest.up.grad.flatten(), model(ids).logits

    exact, logits = gradient_and_logits(False)
    rounded, merged_logits = gradient_and_logits(True)
    assert 0 < (exact - rounded).norm() / exact.norm() < 0.2
    assert torch.equal(logits, merged_logits)


def test_a_resumed_training_ends_as_an_unbroken_one(tiny_encoder, tmp_path):
    def begun():
        model, tokenizer = training.load_pretrained(str(tiny_encoder), None, flat()[0].labels)
        by_pass = data.windows(data.TrainingData(EXAMPLES[:8], [], []), tokenizer, *flat())
        return training.Training(model, tokenizer, by_pass)

    checkpoint = tmp_path / "checkpoint"
    unbroken = begun()
    for _ in range(5):
        unbroken.step()
    unbroken.write_checkpoint(checkpoint)
    resumed = begun()
    resumed.resume(checkpoint)
    assert resumed.done == 5
    for name, one in (("unbroken", unbroken), ("resumed", resumed)):
        one.run()
        one.write_model(tmp_path / name)
    assert len({path.read_bytes() for path in tmp_path.glob("*/model.safetensors")}) == 1

    checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    damaged = begun()
    damaged.resume(checkpoint)
    assert damaged.done == 0
