"""What `benchmarks.release` times in a process of its own, on today's source or on a release's.

It is run as a script, so `nextspan` and `benchmarks` are those of the source that is measured.
"""

import json
import sys

import numpy as np

from benchmarks.common import OUT, SPLITS, read, simulation
from benchmarks.speed import _f1_by_halving, timed
from nextspan.active import learning
from nextspan.core.labels import labels_in
from nextspan.encoders.vectors import Vectors
from nextspan.models import Batch
from nextspan.settings import LearningSettings
from nextspan.simulation.plan import Plan
from tests.support.datasets import round_of


def compiled():
    """numba compiles once in an installation's life, which is not what is being timed."""
    pool = read(SPLITS["NCBI"][0])[:100]
    return len(round_of(pool[:30], pool[30:], OUT / "cache", labels_in(pool)).ranking)


def rounds(labelled):
    """Five more labels at a time, from the head of each ranking."""
    run, method = simulation("release-rounds", "CoNLL", Plan()), LearningSettings()
    chosen = np.random.default_rng(0).permutation(len(run.pool))[: int(labelled)]
    learning.run_round(run.dataset(chosen[:20]), method, seed=0, batch=5)  # compiles
    try:
        from nextspan.active import incremental
    except ImportError:
        dataset = run.dataset(chosen)
        times = [
            timed(lambda: learning.run_round(dataset, method, seed=0, batch=5))[0] for _ in range(3)
        ]
        return {"round": np.median(times)}
    times, fits, dataset = [], [], run.dataset(chosen)
    first, step = timed(lambda: incremental.fit_from_scratch(dataset, method, seed=0, batch=5))
    fit = step.fit
    for _ in range(40):
        dataset = run.dataset(chosen := np.append(chosen, step.result.ranking[:5]))
        seconds, step = timed(
            lambda now=dataset, f=fit: incremental.next_round(now, method, f, seed=0, batch=5)
        )
        times.append(seconds)
        if step.wants_fit:
            seconds, new = timed(
                lambda now=dataset: incremental.fit_from_scratch(now, method, seed=0, batch=5)
            )
            fit, fits = new.fit, [*fits, seconds]
    return {
        "round": np.median(times),
        "fit": first,
        "with fits": bool(fits) and (sum(times) + sum(fits)) / len(times),
    }


def encoding(corpus):
    """As on a processor without bfloat16. The caller limits the instructions."""
    import torch

    found = dict(torch.cpu.get_capabilities()) | {"avx512_bf16": False}
    torch.cpu.get_capabilities = lambda: found
    torch.cpu._is_avx512_bf16_supported = lambda: False
    rng = np.random.default_rng(0)
    examples = [p[n] for p in map(read, SPLITS[corpus]) for n in rng.permutation(len(p))[:400]]
    documents, encode = (
        [each.document for each in examples],
        LearningSettings().spec.encoding.load().encode,
    )
    encode(documents[:20])
    seconds, matrix = timed(lambda: encode(documents))
    tasks = Batch.of(documents, Vectors.of(matrix))
    return {
        "seconds": seconds,
        "f1": np.mean([_f1_by_halving(examples, tasks, n) for n in range(6)]),
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
