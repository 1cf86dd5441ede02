"""Tagging at scale: the fast tagger beside the full one and spaCy, workers, memory and kills.

    python -m benchmarks.bulk [prepare taggers outlook unlike workers start memory kills]

Times are on one core, unless they are of workers. NAMES=NCBI,CoNLL chooses among the corpora.
"""

import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import spacy
from spacy.training import Example as SpacyExample
from spacy.util import filter_spans, minibatch

from benchmarks.common import OUT, SPLITS, header, read, row, run_parts, served_on
from nextspan import runtime
from nextspan.core import first_chunk
from nextspan.importing.configs import label_config
from nextspan.inference import tagging
from nextspan.inference.distillation import train_fast
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.outlook import count_cells
from nextspan.inference.student_texts import StudentTexts
from nextspan.settings import Settings
from tests.support.scoring import covered_by, f1_of
from tests.support.standin import lines_of
from tests.support.waiting import until

NAMES = (os.environ.get("NAMES") or "NCBI,CoNLL,BC5CDR").split(",")
BASELINE = os.environ.get("BASELINE")  # another checkout
FOLDER = OUT / "bulk"
LABELLED_TOKENS = 16_000
TEST_TOKENS = 50_000
SPACY_PASSES = 8
ONE_CORE = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def test_split(name):
    return first_chunk(read(SPLITS[name][1]), TEST_TOKENS, lambda example: len(example.document))


def written(path, texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{text}\n" for text in texts), "utf-8")
    return path


def export_of(name):
    """The export of a project that was labelled in the queue's order, a tenth at random."""
    out = FOLDER / name / "export"
    if not (out / "tagger" / "outlook.json").exists():
        pool = read(SPLITS[name][0])
        labels = sorted({span.label for example in pool for span in example.spans})
        with tempfile.TemporaryDirectory() as folder:
            options = {"config": label_config(labels), "tagger": "deep", "audit_share": 0.1}
            served = served_on(folder, pool, **options)
            labelled = tokens = 0
            while tokens < LABELLED_TOKENS:
                served.settle()
                for task in [queued["task"] for queued in served.studio.order()][
                    : min(16 + labelled // 4, 50)
                ]:
                    served.label(task)
                    labelled += 1
                    tokens += len(served.gold[task].document)
            served.restart()  # so that the last round is a fit
            served.settle("review")
            shutil.copytree(served.export()[1], out, dirs_exist_ok=True)
    return out


def fast_of(name, percent=None):
    """The fast tagger; with `percent`, the same student with the threshold for that share."""
    out = FOLDER / name / "fast"
    if not (out / "fast.json").exists():
        print(train_fast(export_of(name), out, Settings.from_environment().cache_dir), flush=True)
    if percent is None:
        return out
    other = out.with_name(f"fast-{percent}")
    if not other.exists():
        loaded = LoadedTagger(out)
        trial = StudentTexts.of(export_of(name), loaded.tagger.spec.segmenter).trial
        reader, _ = loaded.fast.handing_over(trial, percent / 100)
        reader.save(shutil.copytree(loaded.folder, other))
    return other


def spacy_of(name):
    """spaCy's `ner` with its default settings, trained on the whole exported corpus."""
    out = FOLDER / name / "spacy"
    if not out.exists():
        spacy.util.fix_random_seed(0)
        nlp = spacy.blank("en")
        nlp.add_pipe("ner")
        examples = []
        for line in lines_of(export_of(name) / "corpus.jsonl"):
            doc = nlp.make_doc(line["text"])
            spans = (doc.char_span(s["start"], s["end"], s["label"]) for s in line["spans"])
            doc.ents = filter_spans(filter(None, spans))
            examples.append(SpacyExample(nlp.make_doc(line["text"]), doc))
        optimiser = nlp.initialize(lambda: examples)
        for _ in range(SPACY_PASSES):
            random.shuffle(examples)
            for some in minibatch(examples, 32):
                nlp.update(some, drop=0.1, sgd=optimiser)
        nlp.to_disk(out)
    return out


def prepare():
    for name in NAMES:
        fast_of(name)
        spacy_of(name)


def _by_nextspan(folder, texts, out):
    out.unlink(missing_ok=True)
    tagging.tag(folder, texts, out)


def _by_spacy(folder, texts, out):
    with out.open("w") as file:
        for doc in spacy.load(folder).pipe(texts.read_text("utf-8").splitlines()):
            spans = [
                {"start": e.start_char, "end": e.end_char, "label": e.label_} for e in doc.ents
            ]
            print(json.dumps({"text": doc.text, "spans": spans}), file=file)


def keys_in(lines):
    return [[(s["start"], s["end"], s["label"]) for s in line["spans"]] for line in lines]


def taggers():
    """F1 and tokens a processor second, from file to file, once the libraries are loaded."""
    assert os.environ.get("OMP_NUM_THREADS") == "1", "set OMP_NUM_THREADS=1"
    runtime.collect_rarely()  # as the command does
    figures = {}
    for name in NAMES:
        test = test_split(name)
        texts = [example.document.text for example in test]
        tokens = sum(len(example.document) for example in test)
        sides = {
            "Full": (_by_nextspan, export_of(name), 1),
            "Fast, `--hand-over 10`": (_by_nextspan, fast_of(name, 10), 1),
            "Fast": (_by_nextspan, fast_of(name), 2),
            "Fast, `--hand-over 0`": (_by_nextspan, fast_of(name, 0), 4),
            "spaCy": (_by_spacy, spacy_of(name), 1),
        }
        for number, (side, (tag, folder, times)) in enumerate(sides.items()):
            out = FOLDER / name / f"tagged-{number}.jsonl"
            tag(folder, written(FOLDER / name / "few.txt", texts[:50]), out.with_stem("few"))
            path = written(FOLDER / name / "texts.txt", texts * times)
            started = time.process_time()
            tag(folder, path, out)
            speed = times * tokens / (time.process_time() - started)
            gold = [[span.key for span in example.spans] for example in test]
            f1 = f1_of(gold, [line["spans"] for line in lines_of(out)[: len(test)]])
            figures.setdefault(side, []).append((f1, speed))
    header("Tagger", *NAMES, "Mean", "Tokens a second", "Against the full")
    for side, rows in figures.items():
        f1, speeds = np.array(rows).T
        ratio = np.mean(speeds / np.array(figures["Full"])[:, 1])
        row(side, *f1.round(1), f"{f1.mean():.1f}", f"{speeds.mean():,.0f}", f"{ratio:.1f}")


def outlook():
    """What is stated of new texts, beside the truth."""
    header("Corpus", "Tagger", "Errors: stated", "True", "Recall for 95: stated", "True")
    for name in NAMES:
        test = first_chunk(test_split(name), 20_000, lambda example: len(example.document))
        texts = [example.document.text for example in test]
        for side, folder in (("Full", export_of(name)), ("Fast", fast_of(name))):
            loaded = LoadedTagger(folder)
            counts = Counter()
            lines = loaded.lines(
                texts, loaded.threshold(95), lambda words, c=counts: c.update(count_cells(words))
            )
            errors = 0
            covered = []
            for example, line in zip(test, lines, strict=True):
                (plain,) = keys_in([{"spans": [s for s in line["spans"] if "for_recall" not in s]}])
                errors += len({span.key for span in example.spans} ^ set(plain))
                hidden = [(span["start"], span["end"], 1) for span in line["spans"]]
                covered += covered_by(example.document.text, example.spans, hidden)
            stated = re.search(r"about (.*\))", loaded.outlook.expectation(counts))[1]
            low = loaded.thresholds.estimate.for_target(95).low
            row(name, side, stated, errors, f"{low:.1f}", f"{100 * np.mean(covered):.1f}")


def unlike():
    """The share of unfamiliar words in each corpus's test split, and whether `tag` warns."""
    others = (*NAMES, "WNUT-17")
    header("Tagger", "Unfamiliar in its project", *others)
    for name in NAMES:
        known = LoadedTagger(export_of(name)).outlook
        cells = []
        for other in others:
            counts = known.count_words(example.document.text for example in test_split(other))
            share = counts["unfamiliar"] / counts["words"]
            cells.append(f"{share:.0%}{', warns' if known.warning(counts) else ''}")
        row(name, f"{known.usual_share:.0%}", *cells)


def command(*arguments, **variables):
    """Start `nextspan`."""
    program = [sys.executable, "-m", "nextspan", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(program, env=os.environ | ONE_CORE | variables, **pipes)


def cost(folder, texts, *options):
    """The seconds and the peak megabytes of `nextspan tag --out`."""
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        process = command("tag", folder, texts, "--out", Path(scratch, "out.jsonl"), *options)
        _, status, usage = os.wait4(process.pid, 0)
        assert not status
        return time.perf_counter() - started, usage.ru_maxrss / 1000


def sentences(characters):
    """So many characters of CoNLL's sentences, which repeat if they must."""
    texts = [example.document.text for example in read(SPLITS["CoNLL"][0])]
    return first_chunk(itertools.cycle(texts), characters)


def workers():
    texts = written(FOLDER / "many.txt", sentences(6_000_000))
    one, two = (cost(fast_of("CoNLL"), texts, "--workers", count)[0] for count in (1, 2))
    print(f"One worker: {one:.1f} s. Two: {two:.1f} s. Ratio: {one / two:.2f}")


def start():
    """The seconds until the first line is printed, at the median of three."""
    texts = written(FOLDER / "first.txt", sentences(100_000))
    sides = {"Full": (export_of("CoNLL"), {}), "Fast": (fast_of("CoNLL"), {})}
    sides["Fast, `--hand-over 0`"] = fast_of("CoNLL", 0), {}
    if BASELINE:
        # An earlier release can run the tagger, but refuses its format and its new fields.
        copy = shutil.copytree(export_of("CoNLL") / "tagger", FOLDER / "old", dirs_exist_ok=True)
        for path in copy.glob("*.json"):
            content = json.loads(path.read_text()) | {"format": 1}
            content.get("terms", {}).pop("patterns", None)
            path.write_text(json.dumps(content))
        paths = (str(Path(BASELINE, part).resolve()) for part in ("backend", "strategies"))
        sides["Baseline"] = copy, {"PYTHONPATH": os.pathsep.join(paths)}
    one_text = written(FOLDER / "one.txt", sentences(300))
    header("Tagger", "A few sentences", "A long file")
    for side, (folder, variables) in sides.items():
        medians = []
        for path in (one_text, texts):
            seconds = []
            for _ in range(3):
                started = time.perf_counter()
                with command("tag", folder, path, **variables) as process:
                    assert process.stdout.readline()
                    seconds.append(time.perf_counter() - started)
                    process.kill()
            medians.append(f"{np.median(seconds):.1f}")
        row(side, *medians)


def memory():
    """One long document against a short one, and ten times the records."""
    pairs = {
        "A document of 50 kB, and of 5 MB": ([" ".join(sentences(n))] for n in (50_000, 5_000_000)),
        "6,000 records, and 60,000": (sentences(n) for n in (420_000, 4_200_000)),
    }
    header("Input", "Seconds", "Ratio", "Peak MB", "Ratio")
    for title, inputs in pairs.items():
        small, large = (cost(fast_of("CoNLL"), written(FOLDER / "in.txt", each)) for each in inputs)
        seconds, peak = (
            f"{a:,.0f}, {b:,.0f} | {b / a:.2f}" for a, b in zip(small, large, strict=True)
        )
        row(title, seconds, peak)


def kills():
    """Kill a run with two workers twenty times, at random moments."""
    lines = [json.dumps({"text": text}) for text in sentences(7_000_000)]
    lines[1000::5000] = ['{"text": "broken'] * len(lines[1000::5000])
    texts = written(FOLDER / "kills.jsonl", lines)
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:

        def run(name):
            options = "--field", "text", "--out", Path(scratch, f"{name}.jsonl"), "--workers", 2
            return command("tag", fast_of("CoNLL", 0), texts, *options)

        def size():
            return sum(path.stat().st_size for path in Path(scratch).glob("broken.jsonl"))

        assert run("whole").wait() == 3
        sizes = []
        for _ in range(20):
            process = run("broken")
            before = size()
            if rng.random() < 0.75:  # the others are killed as they start
                until(lambda before=before, p=process: size() > before or p.poll() is not None)
            time.sleep(rng.uniform(0, 0.8))
            process.kill()
            sizes.append(size())
            process.wait()
        assert run("broken").wait() == 3
        for ending in (".jsonl", ".errors.jsonl"):
            whole, broken = (
                Path(scratch, name + ending).read_bytes() for name in ("whole", "broken")
            )
            print(f"{ending}: {len(whole):,} bytes, the same: {whole == broken}")
        print("Megabytes at each kill:", np.round(np.divide(sizes, 1e6), 1).tolist())


if __name__ == "__main__":
    run_parts(prepare, taggers, outlook, unlike, workers, start, memory, kills)
