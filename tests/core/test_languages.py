import pytest

from nextspan.core import NextspanError
from nextspan.core.languages import languages_of
from nextspan.settings import Method
from tests.support.datasets import EXAMPLES
from tests.support.languages import GERMAN_DATES, HEBREW, KOREAN

EN, KO, HE, DE = (
    [e.document.text for e in own] for own in (EXAMPLES, KOREAN, HEBREW, GERMAN_DATES)
)


@pytest.mark.parametrize(
    ("texts", "codes"),
    [
        (EN, ["en"]),
        (KO, ["ko"]),
        (DE, ["de"]),
        (EN[:100] + HE[:40], ["en", "he"]),
        (EN + DE[:1], ["en"]),
        ([], ["en"]),
        (["", " ", "\ud83d", "12 34", "aspirin 10mg", "Parcel 12 went to Anna."], ["en"]),
    ],
)
def test_texts_are_identified(texts, codes):
    assert languages_of(texts) == codes


def test_a_choice_does_not_flap_as_texts_arrive():
    texts, codes, chosen, splitters = [], [], [], []
    for more in (EN[:40], HE[:10], EN[40:100], HE[10:20], EN[100:200]):
        codes = languages_of(texts := texts + more, codes)
        chosen.append((languages_of(texts), codes))
    assert [afresh for afresh, _ in chosen] == [["en"], ["en", "he"]] * 2 + [["en"]]
    assert [codes for _, codes in chosen] == [["en"]] + [["en", "he"]] * 4
    texts, codes = KO[:40], []
    for turn in range(10):
        texts += (KO if turn % 2 else HE)[turn * 10 :][: 10 if turn else 15]
        splitters.append((codes := languages_of(texts, codes))[0])
    assert len({*splitters}) == 1 and {*codes} == {"ko", "he"}
    assert languages_of(EN, codes) == ["en"]


def test_the_encoder_follows_the_texts_unless_the_user_chooses():
    def encoder(texts, **settings):
        return Method(**settings).for_texts(texts).spec.encoding.encoder

    assert encoder(EN) == encoder(KO, languages="EN-gb") == "FacebookAI/roberta-base"
    assert encoder(KO) == encoder(EN[:50] + KO) == "FacebookAI/xlm-roberta-base"
    assert encoder(KO, tagger="paper") == "google-bert/bert-base-multilingual-cased"
    assert encoder(KO, encoder="mine") == "mine"
    with pytest.raises(NextspanError, match="codes, such as de,en, not 'German'"):
        Method(languages="German")
