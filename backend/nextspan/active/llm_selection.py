"""Which texts an LLM is sent to teach the tagger: a diverse start, then what the tagger doubts."""

from collections.abc import Callable
from functools import cache

import numpy as np

from nextspan.active import learning
from nextspan.active.learning import Dataset
from nextspan.core import Array, first_chunk
from nextspan.models import Batch, Tagger
from nextspan.models.crf import self_training, studying
from nextspan.settings import Method, Settings
from nextspan.supervision.llm.client import LLM

_TEACHING_SHARE = 0.8  # of the budget
_FIRST = 40  # texts in the diverse start. Each later batch doubles those asked
_FIRST_SHARE = 0.2  # the most that the start takes, of the budget and of the tokens
_CLUSTERED_TOKENS = 30_000
_RANKED_TOKENS = 100_000
_llm = cache(LLM)  # which remembers the options that its server refuses


def llm_of(settings: Settings) -> LLM | None:
    """The server's LLM, if it has one."""
    url = settings.llm_url
    model = settings.llm_model
    version = settings.llm_version
    if not url or not model:
        return None
    return _llm(url, model, version, settings.llm_api_key, settings.llm_seconds)


def next_batch(
    dataset: Dataset,
    method: Method,
    tagger: Tagger | None,
    can_ask: Callable[[int], bool],
    *,
    version: str,
    spent: int,
    budget: int,
    seed: int,
) -> list[int]:
    """The places of the next texts to ask about; none once more answers would teach nothing.

    The LLM's answers so far are the dataset's predictions of `version`.
    """
    tasks = dataset.tasks
    room = round(_TEACHING_SHARE * budget) - spent
    # A tagger that cannot study a teacher gets only the start, which people are then served.
    can_study = method.spec.learner.is_flexible or not spent
    if room <= 0 or not can_study or len(dataset.allowed) >= self_training.TOKENS:
        return []
    answered = [n for n in dataset.pool if tasks.predicted and version in tasks.predicted[n]]
    tokens = studying.STUDIED - int(tasks.lengths[answered].sum())
    if tokens <= 0:
        return []
    shuffled = np.random.default_rng([seed, spent]).permutation(learning.distinct(dataset)[0])
    askable = np.array(first_chunk(filter(can_ask, shuffled), _RANKED_TOKENS, tasks.lengths.item))
    if not len(askable):
        return []
    if tagger and spent:
        some = dataset._replace(pool=np.sort(askable))
        by_doubt = method.model_copy(update={"strategy": "coverage", "similarity_filter": False})
        size = min(spent, room)
        chosen = learning.rank(some, by_doubt, tagger.alone, seed=seed, batch=size).ranking[:size]
    else:
        sample = tasks.first_of(askable, _CLUSTERED_TOKENS)
        fitting = _FIRST_SHARE * min(budget, studying.STUDIED / tasks.lengths[sample].mean())
        chosen = sample[_typical(tasks.take(sample), min(_FIRST, max(int(fitting), 1)), seed)]
    return [*map(int, tasks.first_of(chosen, tokens))]


def _typical(texts: Batch, count: int, seed: int) -> Array:
    """The text nearest to the centre of each of so many clusters, by its mean vector."""
    if texts.vectors is None:
        return np.arange(min(count, len(texts)))
    from sklearn.cluster import KMeans

    means = texts.encoded.means(np.arange(len(texts)).repeat(texts.lengths), texts.lengths)
    clusters = KMeans(min(count, len(texts)), n_init=1, max_iter=10, random_state=seed)
    return np.unique(clusters.fit_transform(means).argmin(axis=0))
