"""All answers on some tasks, as flat arrays with a row for each token of each answer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextspan.core import Array, Example, join, offsets_of, tags
from nextspan.core.alignment import allowed_tags

_RARE = 10  # spans; no tagger can vouch for a label with fewer


@dataclass(frozen=True)
class AnnotationMatrix:
    sources: list[str]
    # By row.
    token: Array
    source: Array
    allowed: Array  # rows x tags
    # By token.
    certain: Array  # tokens x tags: what a ground truth allows, or else everything
    unaided: Array  # whether someone gave it a rare label, of which a tagger knows nothing

    @classmethod
    def of(cls, examples: Sequence[Example], labels: Sequence[str]) -> "AnnotationMatrix":
        offsets = offsets_of(len(example.document) for example in examples)
        rare = _rare_labels(examples)
        n_tags = tags.count(len(labels))
        rare_tags = tags.of_labels([name in rare for name in labels])
        certain = np.ones((offsets[-1], n_tags), bool)
        unaided = np.zeros(offsets[-1], bool)
        numbers: dict[str, int] = {}
        tokens = []
        sources = []
        masks = [certain[:0]]
        for example, start in zip(examples, offsets.tolist(), strict=False):
            own_tokens = np.arange(start, start + len(example.document))
            document = example.document
            own_masks = []
            for answer in example.answers:
                # Whoever has never used a rare label may not know it, and says nothing of it.
                unknown = {name for name, users in rare.items() if answer.source not in users}
                if answer.is_truth:
                    certain[own_tokens] = allowed_tags(answer.on(document), labels)[0]
                else:
                    own_masks.append(allowed_tags(answer.on(document, unknown), labels)[0])
                    tokens.append(own_tokens)
                    number = numbers.setdefault(answer.source, len(numbers))
                    sources.append(np.full(len(own_tokens), number))
            is_used = np.zeros((len(own_tokens), n_tags), bool)  # the rare tags that someone gave
            for mask in own_masks:
                is_used[np.arange(len(own_tokens)), mask.argmax(axis=1)] = True
            is_used &= rare_tags
            unaided[own_tokens] |= is_used.any(axis=1)
            for mask in own_masks:  # an `O` that leaves this very label open is no vote against it
                mask[(is_used & mask).any(axis=1) & mask[:, tags.OUTSIDE]] = True
            masks += own_masks
        return cls([*numbers], join(tokens), join(sources), np.concatenate(masks), certain, unaided)

    @classmethod
    def of_one(cls, allowed: Array) -> "AnnotationMatrix":
        """One source's answer on a run of tokens."""
        tokens = np.arange(len(allowed))
        return cls([""], tokens, 0 * tokens, allowed, np.ones_like(allowed), tokens < 0)

    @property
    def said(self) -> Array:
        """Each row's first allowed tag."""
        return self.allowed.argmax(axis=1)

    @property
    def n_answers(self) -> Array:
        """The number of answers that speak of each token."""
        return np.bincount(self.token[~self.allowed.all(axis=1)], minlength=len(self.certain))


def _rare_labels(examples: Sequence[Example]) -> dict[str, set[str]]:
    """The labels that are seldom used, or by one source alone, each with its users."""
    users = defaultdict(set)
    counts = Counter[str]()
    for answer in (answer for example in examples for answer in example.answers):
        for span in answer.labels.spans:
            users[span.label].add(answer.source)
            counts[span.label] += 1
    return {name: who for name, who in users.items() if len(who) == 1 or counts[name] < _RARE}
