"""A `transformers` pipeline that gives whole spans. `nextspan train` copies it beside its model.

The usual pipeline takes each word's likeliest tag by itself, and so gives fragments of names. This
one takes the likeliest sequence in which every span has a beginning. It needs no nextspan.
"""

from typing import Any

import numpy as np
from transformers import TokenClassificationPipeline


class SpanPipeline(TokenClassificationPipeline):  # type: ignore[misc]
    def __init__(self, **options: Any):
        super().__init__(**{"aggregation_strategy": "first", "stride": 64} | options)

    def aggregate_words(self, entities: Any, aggregation_strategy: Any) -> list[dict[str, Any]]:
        """Tag each word, or each of its pieces if the model has learned spans inside words."""
        config = self.model.config
        units: list[list[dict[str, Any]]] = []
        for piece in entities:
            if units and piece["is_subword"] and not config.spans_inside_words:
                units[-1].append(piece)
            else:
                units.append([piece])
        probabilities = [pieces[0]["scores"] for pieces in units]
        return [
            {
                "entity": config.id2label[tag],
                "score": pieces[0]["scores"][tag],
                "word": self.tokenizer.convert_tokens_to_string([p["word"] for p in pieces]),
                "start": pieces[0]["start"],
                "end": pieces[-1]["end"],
            }
            for pieces, tag in zip(units, best_tags(probabilities), strict=True)
        ]


def best_tags(probabilities: list[Any]) -> list[int]:
    """Viterbi. The tags are `O`, and then each label's `B` and `I`."""
    if not probabilities:
        return []
    scores = np.log(np.array(probabilities) + 1e-12)
    insides = np.arange(2, scores.shape[1], 2)
    scores[0, insides] = -np.inf
    sources = np.zeros(scores.shape, int)  # the best tag before each
    for place in range(1, len(scores)):
        before = scores[place - 1]
        sources[place] = before.argmax()
        sources[place, insides] = insides - (before[insides - 1] >= before[insides])
        scores[place] += before[sources[place]]
    tags = [int(scores[-1].argmax())]
    for place in range(len(scores) - 1, 0, -1):
        tags.append(int(sources[place, tags[-1]]))
    return tags[::-1]
