"""The languages of some texts, as ISO 639 codes with the commonest first."""

import random
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

ENGLISH = "en"
_TEXTS = 400  # in the sample
_CHARACTERS = 600  # that are read of each text
_SURE = 0.9  # summed over a text's three likeliest languages, since related ones split the vote
_UNCLEAR = 0.25  # what a text of no clear language, such as a list of codes, counts for English
_IGNORED = ("pcm", "zxx")  # Nigerian Pidgin, for which terse English is taken; and "no language"
# Shares of the sample. They lie apart, so that a choice does not flap as texts arrive.
_MIXED = 0.08
_STILL_MIXED = 0.02
_OVERTAKES = 1.5  # times the main language's share, at which another replaces it


def languages_of(texts: Sequence[str], before: Sequence[str] = ()) -> list[str]:
    """Identify the languages of a sample of texts. Those chosen `before` stay while they fit."""
    shares = _shares(texts)
    if not shares:
        return [*before] or [ENGLISH]
    was_english = {*before} <= {ENGLISH}
    if 1 - shares.get(ENGLISH, 0) < (_MIXED if was_english else _STILL_MIXED):
        return [ENGLISH]
    ranked = sorted(shares, key=lambda code: (-shares[code], code))
    holds = not was_english and shares[ranked[0]] < _OVERTAKES * shares.get(before[0], 0)
    main = before[0] if holds else ranked[0]
    other = next(c for c in ranked if c != ENGLISH)
    common = (c for c in ranked if shares[c] >= (_STILL_MIXED if c in before else _MIXED))
    return [*dict.fromkeys([main, other, *common])]


@cache
def identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _shares(texts: Sequence[str]) -> dict[str, float]:
    """Each language's share of the characters in a sample."""
    weights = defaultdict[str, float](float)
    for text in random.Random(0).sample(texts, min(len(texts), _TEXTS)):
        start = max(len(text) - _CHARACTERS, 0) // 2  # a document's head is often boilerplate
        if part := text[start : start + _CHARACTERS].encode("utf-8", "replace").decode().strip():
            codes, odds = zip(*identifier().rank(part)[:3], strict=True)
            is_clear = codes[0] == ENGLISH or (sum(odds) >= _SURE and codes[0] not in _IGNORED)
            weights[codes[0] if is_clear else ENGLISH] += len(part) * (1 if is_clear else _UNCLEAR)
    return {code: weight / sum(weights.values()) for code, weight in weights.items()}
