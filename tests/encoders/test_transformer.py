import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest

from nextspan.core import Document
from nextspan.encoders.cache import Cache, evict
from nextspan.encoders.encoding import Encoding
from nextspan.errors import NextspanError
from nextspan.models import Tagger
from nextspan.models.learners import DEFAULT_ENCODERS, LEARNERS
from tests.support.datasets import EXAMPLES, round_of

ENCODING = LEARNERS["dense"].encoding()
DOCUMENTS = [each.document for each in EXAMPLES[:30]]


@pytest.mark.parametrize(("layers", "width"), [("LL", 768), ("SL4", 768), ("CL4", 3072)])
def test_the_papers_vectors_are_those_of_plain_transformers(layers, width):
    import torch
    from transformers import AutoModel, AutoTokenizer

    name, words = DEFAULT_ENCODERS["paper"], ["Angioedema", "due", "to", "ACE", "inhibitors"]
    inputs = AutoTokenizer.from_pretrained(name)(
        words, is_split_into_words=True, return_tensors="pt"
    )
    with torch.no_grad():
        last = AutoModel.from_pretrained(name)(**inputs, output_hidden_states=True).hidden_states[
            -4:
        ]
    pieces = {"LL": last[-1], "SL4": sum(last), "CL4": torch.cat(last, dim=-1)}[layers][0].numpy()
    expected = [pieces[np.array(inputs.word_ids()) == word].sum(axis=0) for word in range(5)]
    encoder = LEARNERS["paper"].encoding(paper_vectors=layers).load()
    vectors = encoder.encode([Document.from_words(words)])
    assert vectors.shape == (5, width)
    assert np.allclose(vectors, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("english", [True, False])
def test_our_roberta_gives_the_pieces_and_numbers_of_transformers(english):
    import torch

    from nextspan.encoders import pretrained, roberta

    name = LEARNERS["dense"].encoding(english=english).encoder
    theirs = pretrained.by_transformers(name, lambda _: [[2]])
    ours = pretrained.load_pretrained(name, None, lambda _: [[2]])
    assert isinstance(ours.model, roberta.Roberta) and ours[3:5] == theirs[3:5]
    for text in ("Zoë’s </s> <pad><mask> ½ ﬁne, 東京 の 😀 مرحبا x\u200dy ´", DOCUMENTS[0].text):
        one, other = (side.tokenizer.encode(text) for side in (ours, theirs))
        assert (one.ids, one.offsets) == (other.ids, other.offsets)
    ids = torch.tensor([[*one.ids, ours.padding]])
    with torch.no_grad():
        one, other = (
            side.model(ids, (ids != ours.padding).long(), output_hidden_states=True).hidden_states[
                2
            ]
            for side in (ours, theirs)
        )
    assert torch.allclose(one[0, :-1], other[0, :-1], atol=1e-4)


def test_eight_bits_stay_near_full_precision_in_any_batch():
    from nextspan.encoders import encoding, quantising

    exact = replace(ENCODING, full_precision=True).pinned()
    encoder = encoding._load(exact, "")
    before = encoder.encode(DOCUMENTS).astype(float)
    quantising.quantise(
        encoder.model, lambda: encoder.encode([Document.from_text(quantising.TRIAL)])
    )
    after, alone = (encoder.encode(each).astype(float) for each in (DOCUMENTS, DOCUMENTS[:1]))
    assert 0 < ((after - before) / before.std(axis=0)).std() < 0.1
    assert ((alone - after[: len(alone)]) / before.std(axis=0)).std() < 0.05


def test_a_slice_that_is_interrupted_keeps_what_it_has_encoded(tmp_path):
    cache = Cache(tmp_path, ENCODING)
    assert not cache.fill_until(DOCUMENTS, lambda: True, 100)
    assert 0 < sum(each in cache for each in DOCUMENTS) < len(DOCUMENTS)
    assert cache.fill_until(DOCUMENTS, lambda: False, 100) and all(
        each in cache for each in DOCUMENTS
    )


def test_an_encoder_that_cannot_load_names_the_setting(tmp_path):
    with pytest.raises(NextspanError, match="NEXTSPAN_ENCODER"):
        Encoding(str(tmp_path), "middle", "mean").load()


def test_an_unknown_script_is_noticed():
    share = ENCODING.load().unfamiliar_share
    assert share(DOCUMENTS) < 0.05 < 0.5 < share([Document.from_text("กรุงเทพ 北京很大 Москва")])


def test_a_text_is_encoded_once_for_every_process(tmp_path):
    first, encoded = Cache(tmp_path, ENCODING), []
    first.fill(DOCUMENTS + DOCUMENTS, encoded.append)
    second = Cache(tmp_path, ENCODING)
    second.refresh()
    second.fill(DOCUMENTS, encoded.append)
    assert sum(encoded) == sum(map(len, DOCUMENTS))
    direct = ENCODING.load().encode(DOCUMENTS[::-1])
    assert np.allclose(second.vectors(DOCUMENTS[::-1]).matrix(), direct, rtol=2e-3, atol=2e-3)


def test_eviction_takes_the_oldest_and_spares_what_is_in_use(tmp_path):
    cache = Cache(tmp_path, ENCODING)
    for document in DOCUMENTS[:3]:
        cache.fill([document])
    for shard in cache.folder.iterdir():
        os.utime(shard, (1, 1))
    cache.keep(DOCUMENTS[1:2])
    assert evict(tmp_path, 1) > 0
    cache.refresh()
    assert [document in cache for document in DOCUMENTS[:3]] == [False, True, False]


@pytest.mark.parametrize("bytes_left", [None, 0, 300])
def test_a_shard_that_is_lost_while_in_use_is_named_and_encoded_again(tmp_path, bytes_left):
    cache = Cache(tmp_path, ENCODING)
    vectors = cache.vectors(DOCUMENTS[:2])
    before, [shard] = vectors.matrix(), vectors.shards
    if bytes_left is None:
        shard.unlink()
    else:
        os.truncate(shard, bytes_left)
    with pytest.raises(NextspanError, match="cache was damaged or removed"):
        vectors.matrix()
    cache.refresh()
    assert np.array_equal(cache.vectors(DOCUMENTS[:2]).matrix(), before)


def tiny(folder, kind="Bert", **config):
    """A random model, with the files of a real tokenizer unless `tokenizer` is false."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODING.encoder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    if config.pop("tokenizer", True):
        tokenizer.save_pretrained(folder)
    made = getattr(transformers, f"{kind}Config")(vocab_size=len(tokenizer), **sizes, **config)
    transformers.AutoModel.from_config(made).save_pretrained(folder)
    return Encoding(str(folder), "middle", "mean")


@pytest.mark.parametrize("kind", ["Bert", "Roberta", "XLMRoberta"])
def test_a_folder_without_its_tokenizer_is_refused(tmp_path, kind):
    with pytest.raises(NextspanError, match="tokenizer's files are missing"):
        tiny(tmp_path, kind, tokenizer=False).load()


def test_a_tokenizer_without_offsets_is_refused(tmp_path):
    import transformers

    encoding = tiny(tmp_path, tokenizer=False)
    transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    with pytest.raises(NextspanError, match="gives no offsets"):
        encoding.load()


def test_longformer_encodes(tmp_path):
    encoder = tiny(tmp_path, "Longformer", attention_window=[8] * 12).load()
    assert encoder.encode(DOCUMENTS[:1]).shape == (len(DOCUMENTS[0]), 8)


def test_a_models_own_code_is_never_run(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(NextspanError, match="custom code"):
        Encoding(str(tmp_path), "middle", "mean").load()
    assert not (tmp_path / "ran").exists()


def test_the_hubs_revision_is_in_the_cache_key_and_in_a_stored_tagger(tmp_path, cache_dir):
    pinned = ENCODING.pinned()
    assert re.fullmatch("[0-9a-f]{40}", pinned.revision) and pinned.key() == ENCODING.key()
    assert replace(pinned, revision="0" * 40).key() != pinned.key()
    round_of(EXAMPLES[:3], [], cache_dir).tagger.save(tmp_path / "tagger")
    assert Tagger.load(tmp_path / "tagger").spec.encoding.revision == pinned.revision
