"""How each source errs: the probability of the tag that it gives, for each true tag.

This is Dawid and Skene's table, with two levels of shrinkage. A source starts from the team's
table, scaled by how often it makes each kind of error, so a few tasks tell much of it.
"""

import numpy as np
from scipy import sparse

from nextspan.core import Array, tags
from nextspan.supervision.annotation_matrix import AnnotationMatrix

# Before anything is known. People miss far more than they invent.
_MISSED = 0.3
_MISLABELLED = 0.15
_INVENTED = 0.01
# What each level's starting point is worth, in tokens.
_PRIOR = 5
_KINDS = 3
_TEAM = 10
_DEPENDENCE = 0.7  # people err alike, so n answers weigh n ** (1 - this) times as much as one


def assumed(matrix: AnnotationMatrix) -> Array:
    """The prior confusion matrices, as sources x true tags x given tags."""
    n_tags = matrix.allowed.shape[1]
    table = np.full((n_tags, n_tags), _MISLABELLED / max(n_tags - 2, 1))
    table[:, tags.OUTSIDE] = _MISSED
    np.fill_diagonal(table, 1 - _MISSED - _MISLABELLED)
    table[tags.OUTSIDE] = _INVENTED / (n_tags - 1)
    table[tags.OUTSIDE, tags.OUTSIDE] = 1 - _INVENTED
    return np.broadcast_to(table, (len(matrix.sources), n_tags, n_tags))


def learned(matrix: AnnotationMatrix, truth: Array) -> Array:
    """Estimate the confusion matrices from `truth`, each token's tag probabilities."""
    prior = assumed(matrix)
    votes = matrix.said
    rows = np.arange(len(matrix.token))
    sources, n_tags, _ = prior.shape
    inferred = truth[matrix.token] * ~matrix.allowed  # a tag that was left open is no error
    inferred[rows, votes] = truth[matrix.token, votes] * ~matrix.allowed.all(axis=1)
    cells = sparse.csr_matrix(
        (np.ones(len(rows)), (matrix.source * n_tags + votes, rows)), (sources * n_tags, len(rows))
    )
    counts = (cells @ inferred).reshape(prior.shape).swapaxes(1, 2)
    team = _normalised(counts.sum(axis=0) + _PRIOR * prior[:1])
    kinds = _kinds(n_tags)
    of_kind = np.eye(kinds.max() + 1)[kinds]
    made, usual = (
        np.tensordot(table, of_kind) for table in (counts, counts.sum(2, keepdims=True) * team)
    )
    habits = (made + _KINDS) / (usual + _KINDS)
    return _normalised(counts + _TEAM * _normalised(team * habits[:, kinds]))


def evidence(matrix: AnnotationMatrix, tables: Array) -> Array:
    """The log likelihood of the answers under each true tag, as tokens x tags."""
    logs = np.log(tables)
    votes = matrix.said
    source = matrix.source
    by_row = np.where(matrix.allowed, logs[source, votes, votes][:, None], logs[source, :, votes])
    tokens = matrix.token
    n_answers = matrix.n_answers
    total = np.column_stack([np.bincount(tokens, column, len(n_answers)) for column in by_row.T])
    tempered = total / np.maximum(n_answers, 1)[:, None] ** _DEPENDENCE
    return np.where(matrix.certain, tempered, -np.inf)


def _kinds(n_tags: int) -> Array:
    """Each cell's kind of error: rightly outside, invented, missed, the right label, another."""
    true, voted = np.meshgrid(*[tags.classes(np.arange(n_tags))] * 2, indexing="ij")
    return np.select([true + voted == 0, true == 0, voted == 0, true == voted], [0, 1, 2, 3], 4)


def _normalised(counts: Array) -> Array:
    return counts / counts.sum(axis=-1, keepdims=True)
