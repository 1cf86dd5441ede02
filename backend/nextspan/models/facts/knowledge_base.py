"""A vocabulary of concepts, as an inverted index of their names. Its arrays stay on disk."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from nextspan.core import Array, files, ranges
from nextspan.models.facts import names

_ARRAYS = ("ids", "owners", "bonus", "idf", "offsets", "rows", "values")
_ABOUT = "concepts.json"
_NEAREST = 30  # names
# These settle ties: for a concept's own name, and for each doubling of its synonyms.
_PREFERRED = 0.005
_WELL_KNOWN = 0.0015


class KnowledgeBase:
    def __init__(self, folder: Path):
        self.folder = folder
        files.read_json(folder / _ABOUT)  # which checks the format's version
        self._arrays = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in _ARRAYS}
        self.idf: Array = np.asarray(self._arrays["idf"])
        self.nearest = lru_cache(maxsize=50_000)(self._nearest)

    def _nearest(self, name: str) -> dict[str, float]:
        """The concepts whose names are most like a normalised one, each with its best cosine."""
        query = names.unit_vectors(names.counts_of([name]), self.idf)
        arrays = self._arrays
        starts = arrays["offsets"][query.indices]
        lengths = arrays["offsets"][query.indices + 1] - starts
        postings = ranges(starts, lengths)
        products = arrays["values"][postings] * np.repeat(query.data, lengths)
        cosines = np.bincount(arrays["rows"][postings], products, 1)
        rows = np.flatnonzero(cosines > 0.7 * cosines.max())
        scores = cosines[rows] + arrays["bonus"][rows]
        best = np.argsort(scores, kind="stable")[-_NEAREST:]  # a concept's best comes last
        ids = arrays["ids"][arrays["owners"][rows[best]]]
        return {id.decode(): score for id, score in zip(ids, scores[best].tolist(), strict=True)}


@lru_cache(maxsize=4)
def open_knowledge_base(folder: Path) -> KnowledgeBase:
    """This process's view of a folder, which never changes once it is written."""
    return KnowledgeBase(folder)


def write_knowledge_base(concepts: Mapping[str, Sequence[str]], parent: Path) -> Path:
    """Index concepts' names, of which the first is the preferred. Returns the new folder."""
    listed = [[*dict.fromkeys(map(names.normalised, synonyms))] for synonyms in concepts.values()]
    folder = parent / files.digest([*concepts], listed)[:16]
    counts = names.counts_of(name for synonyms in listed for name in synonyms)
    idf = names.idf_of(counts)
    index = names.unit_vectors(counts, idf).tocsc()
    bonus = [
        _PREFERRED * (not place) + _WELL_KNOWN * math.log2(len(synonyms))
        for synonyms in listed
        for place in range(len(synonyms))
    ]
    arrays = (
        np.array([id.encode("utf-8", "replace") for id in concepts]),
        np.repeat(np.arange(len(listed), dtype=np.int32), [*map(len, listed)]),
        *(np.array(bonus, np.float32), idf, index.indptr, index.indices, index.data),
    )
    with files.publishing(folder) as scratch:
        files.write_json(scratch / _ABOUT, {"concepts": len(listed), "names": len(bonus)})
        for name, values in zip(_ARRAYS, arrays, strict=True):
            np.save(scratch / f"{name}.npy", values, allow_pickle=False)
        files.remove(folder)
    return folder
