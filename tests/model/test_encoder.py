import os

import numpy as np
import pytest

from nextspan.errors import NextspanError
from nextspan.model.cache import Cache, evict
from nextspan.model.encoding import Encoding
from nextspan.model.recipes import DEFAULT_ENCODERS, Recipe
from nextspan.text.document import Document
from tests.support.lessons import EXAMPLES

ENCODING = Recipe.named("dense").encoding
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
    encoder = Recipe.named("paper", paper_vectors=layers).encoding.load()
    vectors = encoder.encode([Document.from_words(words)])
    assert vectors.shape == (5, width)
    assert np.allclose(vectors, expected, rtol=2e-3, atol=2e-3)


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
