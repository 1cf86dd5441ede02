"""The live loop on a real Label Studio, from a cold cache: python -m benchmarks.live [PART]..."""

import contextlib
import os
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import SPLITS, Memory, header, kept, read, repeating, row, run_parts, show
from nextspan.core.labels import labels_in
from nextspan.core.scores import counts_by_label, overall
from nextspan.demo.studio import free_port, label_studio
from nextspan.importing.configs import label_config
from nextspan.importing.content import result_of, task_of
from nextspan.models.batch import encoded_batch
from nextspan.service.jobs.tune import IDLE_SECONDS
from nextspan.service.store import RoundState, schedule, taggers
from nextspan.settings import Settings
from tests.support.backend import Backend
from tests.support.datasets import round_of
from tests.support.studio import Person, Project
from tests.support.waiting import until

_SUBMITS = 60
BASELINE = os.environ.get("BASELINE")  # another checkout, to measure beside this one


@contextlib.contextmanager
def fresh_studio(**settings):
    program = Path(os.environ["LABEL_STUDIO_PROGRAM"])
    with (
        tempfile.TemporaryDirectory() as folder,
        label_studio(program, Path(folder) / "studio", free_port(), settings=settings) as studio,
    ):
        yield studio, Path(folder)


def beside_baseline(name, measure):
    """Show what `measure` finds, given a backend's settings; with `BASELINE`, for both."""
    default = {"NEXTSPAN_TAGGER": "dense"}
    ours = kept(name, lambda: measure(default))
    if not BASELINE:
        show(ours)
        return
    path = os.pathsep.join(
        str(Path(BASELINE, each).resolve()) for each in ("backend", "strategies")
    )
    theirs = kept(f"{name}-baseline", lambda: measure(default | {"PYTHONPATH": path}))
    header("", "This checkout", "Baseline", "Ratio")
    for figure, other in theirs.items():
        row(
            figure,
            f"{ours[figure]:.2f}",
            f"{other:.2f}",
            f"{ours[figure] / other:.2f}" if other else "",
        )


def project_of(studio, examples, labelled=0):
    tasks = [task_of(each, labelled=n < labelled) for n, each in enumerate(examples)]
    return Project(studio, tasks, label_config(labels_in(examples)))


def _f1(tagger, test):
    batch = encoded_batch(
        [each.document for each in test],
        tagger.spec.encoding,
        Settings.from_environment().cache_dir,
    )
    return overall(counts_by_label([each.spans for each in test], tagger.tag(batch))).f1


def _random_f1(pool, test, seed):
    shuffled = [pool[n] for n in np.random.default_rng(seed).permutation(len(pool))]
    cache = Settings.from_environment().cache_dir
    return _f1(
        round_of(shuffled[:_SUBMITS], shuffled[_SUBMITS:], cache, labels_in(pool)).tagger, test
    )


def _labelling(settings):
    """60 of NCBI-disease's sentences, each submitted once the last has reached the queue."""
    pool, test = map(read, SPLITS["NCBI"])
    with fresh_studio() as (studio, folder), Backend(studio, folder, **settings) as backend:
        project, person = project_of(studio, pool), Person(studio)
        gold, waits, answers, filled = (
            dict(zip(project.ids, pool, strict=True)),
            [],
            defaultdict(list),
            [],
        )
        setup = {"project": f"{project.id}.1", "schema": project.settings()["label_config"]}

        def probe():
            if backend.status(project)["state"] == "working":
                answers["/health"].append(backend.get("/health").elapsed.total_seconds())
                answers["/setup"].append(backend.post("/setup", setup).elapsed.total_seconds())
                event = {"action": "PROJECT_UPDATED", "project": {"id": project.id}}
                answers["/webhook"].append(backend.post("/webhook", event).elapsed.total_seconds())

        started = time.monotonic()
        backend.connect(project)
        with Memory(backend.family) as memory, repeating(probe, 1):
            for count in range(1, _SUBMITS + 1):
                task = person.next_task(project)
                if any(each["result"] for each in task["predictions"]):
                    filled.append(time.monotonic() - started)
                submitted = time.monotonic()
                person.submit(task, result_of(gold[task["id"]]))
                until(lambda count=count: backend.status(project)["labelled"] == count)
                waits.append(time.monotonic() - submitted)
        figures = {
            "Seconds from connecting to pre-filled spans": filled[0],
            "Seconds from submit to updated queue, median": np.median(waits),
            "The same, 95th percentile": np.quantile(waits, 0.95),
            **{
                f"{route}, ms at the 99th percentile": 1e3 * np.quantile(times, 0.99)
                for route, times in answers.items()
            },
            "Peak memory, GB": memory.peak / 1e9,
        }
        if "PYTHONPATH" in settings:  # the baseline's data folder may have another format
            return figures
        stored = backend.store.project(project.id)
        score = backend.settle(project)["score"]
        tagger = taggers.newest(stored, RoundState.of(stored).models)
    return figures | {
        "F1 on test.tsv": _f1(tagger, test),
        "F1 that the dashboard showed": score and score["f1"],
        "F1 from as many random tasks, mean of 3": np.mean(
            [_random_f1(pool, test, n) for n in range(3)]
        ),
    }


def labelling():
    beside_baseline("live/labelling", _labelling)


def _while_training():
    """Eight submits after a pause each: with `deep`, and with `tuned` while its model trains."""
    pool = read(SPLITS["NCBI"][0])[:500]
    with fresh_studio() as (studio, folder):
        projects = {}
        with contextlib.ExitStack() as stack:
            for tagger in ("deep", "tuned"):
                settings = {"NEXTSPAN_TAGGER": tagger, "NEXTSPAN_POLL_SECONDS": 3}
                backend = stack.enter_context(Backend(studio, folder / tagger, **settings))
                project = project_of(studio, pool, labelled=200)
                backend.connect(project)
                backend.settle(project, learned=200, reviewing=False, refreshing=False)
                projects[tagger] = backend, project
            person = Person(studio)
            waits = defaultdict(list)
            for count in range(201, 209):
                for tagger, (backend, project) in projects.items():
                    task = person.next_task(project)
                    backend.settle(project, reviewing=False, refreshing=False)
                    if tagger == "tuned":
                        _await_training(backend, project)
                    submitted = time.monotonic()
                    person.submit(task, result_of(pool[project.ids.index(task["id"])]))
                    backend.wait(project, state=None, labelled=count)
                    waits[tagger].append(time.monotonic() - submitted)
                    backend.settle(project, reviewing=False, refreshing=False, tuning=False)
    usual, training = (np.median(waits[tagger]) for tagger in projects)
    return {"Seconds": usual, "While the model trains": training, "Ratio": training / usual}


def _await_training(backend, project):
    """Set back the time of the last label, and wait until the training is in full swing."""
    begun = backend.log.count("fine-tuning a model")
    schedule.mark(backend.store.project(project.id), "stage-training", -IDLE_SECONDS)
    until(lambda: backend.log.count("fine-tuning a model") > begun)
    time.sleep(6)
    assert backend.status(project)["tuning"]


def while_training():
    show(kept("live/while-training", _while_training))


def _arriving():
    pool = read(SPLITS["CoNLL"][0])
    with fresh_studio() as (studio, folder), Backend(studio, folder) as backend:
        project, person = project_of(studio, pool, labelled=10_000), Person(studio)
        started = time.monotonic()
        backend.connect(project)
        with Memory(backend.family) as memory:
            until(lambda: (status := backend.status(project))["queue"] and status["learned"])
            ranked = time.monotonic() - started
            assert person.next_task(project)["predictions"][0]["result"]
            until(lambda: backend.status(project)["learned"] == 10_000, 3600)
            learned = time.monotonic() - started

        backend.settle(project)
        texts = [
            each.document.text for each in read(SPLITS["CoNLL"][1]) + read("conll2003/eng.testb")
        ]
        started, seen = time.monotonic(), set()
        with ThreadPoolExecutor() as threads:
            asked = threads.submit(backend.predict, project, *texts[:5000])
            while not asked.done():
                seen.add(str(backend.status(project)["predicting"]))
                time.sleep(0.5)
        return {
            "Seconds to a ranked, pre-filled queue": ranked,
            "Seconds until all 10,000 are learned": learned,
            "Peak memory, GB": memory.peak / 1e9,
            "Seconds to answer /predict for 5,000 new texts": time.monotonic() - started,
            "Results": len(asked.result()),
            "Of them with spans": sum(map(bool, asked.result())),
            "Steps of progress seen": len(seen),
        }


def arriving():
    """CoNLL with 10,000 sentences labelled already, and then a large request for predictions."""
    show(kept("live/arriving", _arriving))


if __name__ == "__main__":
    run_parts(labelling, while_training, arriving)
