"""A tokenizer whose words transformers' own pipeline can tell.

With any but WordPiece, that pipeline takes all between two spaces for one word, and would give
"Lima." where we mean "Lima". So other vocabularies are spelt as WordPiece, on the same embeddings.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import regex
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from nextspan.core import Example
from nextspan.core.segmenter import UNSPACED
from nextspan.models.finetuning.data import readable

_GOES_ON = "##"
_OTHER = "\u0294"  # a letter that stands for any that the vocabulary lacks
_WORD = rf"[{UNSPACED}]\p{{M}}*|[\p{{L}}\p{{N}}\p{{M}}&&[^{UNSPACED}]]+|\S"
# The Latin, Greek and Cyrillic alphabets with their accents, and punctuation and currency signs.
_ALWAYS = (range(0x21, 0x530), range(0x1E00, 0x1F00), range(0x2010, 0x20C0))
_ROLES = ("unk_token", "pad_token", "cls_token", "sep_token")


def word_aware(tokenizer: Any, model: Any, characters: Iterable[str]) -> Any:
    """Respell a tokenizer as WordPiece, and give the model embeddings for missing characters."""
    backend = tokenizer.backend_tokenizer
    if isinstance(backend.model, models.WordPiece):
        return tokenizer
    names = _respelt(tokenizer)
    vocabulary = {name: id for id, name in enumerate(names)}
    # A character that it knows at a word's start must be known inside one too, and the reverse.
    signs = (sign for name in names if len(sign := name.removeprefix(_GOES_ON)) == 1)
    wanted = sorted({*characters, *signs, *map(chr, chain(*_ALWAYS)), _OTHER})
    added = {
        prefix + sign: tokenizer(space + sign, add_special_tokens=False).input_ids
        for prefix, space in (("", " "), (_GOES_ON, ""))
        for sign in wanted
        if prefix + sign not in vocabulary and sign.isprintable() and not sign.isspace()
    }
    vocabulary |= {name: id for id, name in enumerate(added, len(names))}
    model.resize_token_embeddings(len(vocabulary), mean_resizing=False)
    with torch.no_grad():
        table = model.get_input_embeddings().weight
        for name, ids in added.items():
            table[vocabulary[name]] = table[ids or [tokenizer.unk_token_id]].mean(dim=0)
    special = {role: token for role in _ROLES if (token := getattr(tokenizer, role))}
    new = Tokenizer(models.WordPiece(vocabulary, unk_token=tokenizer.unk_token))
    # With WordPiece, one unknown letter would make its whole word the unknown token.
    letters = (name for name in vocabulary if len(name) == 1 and _GOES_ON + name in vocabulary)
    spaced = regex.sub(f"[{UNSPACED}]", "", "".join(letters))  # a class holds 10,000 ranges at most
    known = "".join(rf"\x{{{ord(letter):x}}}" for letter in sorted(spaced))
    unknown = Regex(rf"[\p{{L}}\p{{N}}\p{{M}}&&[^{known}{UNSPACED}]]")
    is_uncased = tokenizer("A").input_ids == tokenizer("a").input_ids
    steps: list[normalizers.Normalizer] = [normalizers.Lowercase()] if is_uncased else []
    steps.append(normalizers.Replace(unknown, _OTHER))
    new.normalizer = normalizers.Sequence(steps)
    new.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    new.decoder = decoders.WordPiece()
    new.post_processor = processors.BertProcessing(
        (tokenizer.sep_token, tokenizer.sep_token_id), (tokenizer.cls_token, tokenizer.cls_token_id)
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=new,
        model_max_length=tokenizer.model_max_length,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        **special,
    )


def drop_straddling_pieces(tokenizer: Any, examples: Sequence[Example]) -> None:
    """Take out of a WordPiece vocabulary the pieces that lie across the edge of a span.

    In Korean, a name's last syllable and its particle are often one piece.
    """
    backend = tokenizer.backend_tokenizer
    while True:
        vocabulary = backend.get_vocab(with_added_tokens=False)
        straddling = {
            piece
            for example in examples
            for piece in _straddling(tokenizer, example)
            if _has_smaller_pieces(piece, vocabulary)
        }
        if not straddling:
            return
        for piece in straddling:
            id = vocabulary.pop(piece)
            vocabulary[f"unused {id}"] = id
        backend.model = models.WordPiece(vocabulary, unk_token=tokenizer.unk_token)


def _straddling(tokenizer: Any, example: Example) -> Iterator[str]:
    edges = {edge for span in example.spans for edge in (span.start, span.end)}
    pieces = tokenizer(readable(example.document.text), return_offsets_mapping=True)
    for piece, (start, end) in zip(pieces.tokens(), pieces.offset_mapping, strict=True):
        if piece != tokenizer.unk_token and edges.intersection(range(start + 1, end)):
            yield piece


def _has_smaller_pieces(piece: str, vocabulary: Container[str]) -> bool:
    letters = piece.removeprefix(_GOES_ON)
    first = piece[: len(piece) - len(letters) + 1]
    rest = [_GOES_ON + letter for letter in letters[1:]]
    return bool(rest) and all(smaller in vocabulary for smaller in (first, *rest))


def _respelt(tokenizer: Any) -> list[str]:
    """Each piece's WordPiece name. One that is no whole characters gets a name no text can have."""
    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    decode = tokenizer.backend_tokenizer.decoder.decode
    special = {*tokenizer.all_special_tokens}
    names: dict[str, None] = {}
    for id, piece in enumerate(pieces):
        text = decode(["a", piece])[1:]
        name = piece if piece in special else text[1:] if text[:1] == " " else _GOES_ON + text
        unusable = "\ufffd" in name or len(name.split()) != 1 or not text.strip() or name in names
        names[f"unused {id}" if unusable else name] = None
    return [*names]
