"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import os
import re
import signal
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from nextspan import __version__, runtime
from nextspan.errors import NextspanError, explain

if TYPE_CHECKING:
    from nextspan.settings import Settings

app = typer.Typer(
    help="Active learning for named entity recognition inside Label Studio.\n\n"
    "Settings come from environment variables: LABEL_STUDIO_URL, LABEL_STUDIO_API_KEY, "
    "NEXTSPAN_STRATEGY and the others in docs/settings.md.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_SOME_LEFT_OUT = 3  # the exit code of a run that has finished, but could not read every record


def _option(metavar: str, help: str, **limits: Any) -> Any:
    return Option(metavar=metavar, help=help, **limits)


def _argument(metavar: str, help: str) -> Any:
    return Argument(metavar=metavar, help=help)


def _port(help: str) -> Any:
    return _option("P", help, min=1, max=65535)


LabelNames = Annotated[str, _option("A,B", "The labels of a new project.")]
TagNames = Annotated[str, _option("O,B-X,I-X", "The names of tags that are numbers, from 0.")]
ProjectId = Annotated[int, _option("ID", "As in Label Studio's /projects/ID.", min=1)]
FileEncoding = Annotated[str, _option("NAME", "The files' character encoding.")]
TextField = Annotated[str | None, _option("NAME", "The column or key of the text.")]
Recall = Annotated[str | None, _option("99", "The percentage of the true spans to cover.")]
Workers = Annotated[int, _option("N", "Processes. Each loads the tagger.", min=1)]


def main() -> None:
    if sys.platform == "win32":
        sys.exit("Error: nextspan needs Linux or macOS. On Windows, run it in WSL.")
    runtime.set_environment()
    runtime.start_logging()
    runtime.collect_rarely()
    try:
        app()
    except NextspanError as error:
        message = f"Error: {error}"
        if sys.argv[1:2] == ["demo"] and "MAKELEVEL" in os.environ:  # `make demo` takes variables
            flag = r"--(encoding|field|labels|texts)\b(?: (?=cp|utf))?"
            message = re.sub(flag, lambda match: f"{match[1].upper()}=", message)
        sys.exit(message)
    except OSError as error:
        sys.exit(f"Error: {explain(error, 'the output and the data folder')}")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"nextspan {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _tag_names(listed: str) -> list[str]:
    """The names in --tags, which may also be given as Python prints a list."""
    return [name.strip("[]'\" ") for name in listed.split(",") if name]


def _settings(**overrides: Any) -> "Settings":
    from nextspan.settings import Settings

    return Settings.from_environment(**overrides)


def _upgraded(settings: "Settings | None" = None) -> "Settings":
    """The settings, once their data folder is in today's format."""
    from nextspan.migrations import upgrade_data_folder

    upgrade_data_folder((settings := settings or _settings()).data_dir)
    return settings


def _project(id: int, settings: "Settings | None" = None) -> tuple["Settings", int]:
    """The upgraded settings, and a command's project: for a passage project, its documents'."""
    from nextspan.service.store import main_project, studios

    settings = _upgraded(settings)
    return settings, main_project(studios.project_for(settings, id)).id


@app.command()
def demo(
    texts: Annotated[Path | None, _option("FILE", "Your own, in place of the sample.")] = None,
    labels: LabelNames = "",
    field: TextField = None,
    encoding: FileEncoding = "utf-8",
    tags: TagNames = "",
    folder: Annotated[Path, _option("DIR", "Keeps the labels.")] = Path(".demo"),
    port: Annotated[int | None, _port("Label Studio's.  [default: 8080, or a free one]")] = None,
    dashboard_port: Annotated[int | None, _port("[default: 9090, or a free one]")] = None,
    label_studio: Annotated[
        Path | None, _option("PROGRAM", "One that you have.  [default: it is installed]")
    ] = None,
    browser: Annotated[bool, Option(help="Open the first task.")] = True,
) -> None:
    """Start Label Studio and nextspan on this machine, with a project to label."""
    from nextspan.demo import run
    from nextspan.importing import content

    if not texts and (labels or field):
        raise NextspanError("--labels and --field go with --texts. The sample has its own.")
    plan = (
        content.own_texts(texts.expanduser(), labels, encoding, field, _tag_names(tags))
        if texts
        else content.sample()
    )
    run.demo(plan, run.Options(folder, label_studio, (port, dashboard_port), browser))


@app.command("import")
def import_(
    file: Annotated[
        Path, _argument("FILE", "A table, JSON, a text a line, PDF, Word or a folder.")
    ],
    project: Annotated[int | None, _option("ID", "[default: a new one]", min=1)] = None,
    labels: LabelNames = "",
    field: TextField = None,
    encoding: FileEncoding = "utf-8",
    tags: TagNames = "",
) -> None:
    """Add a file's texts to your Label Studio. Run twice, it adds nothing twice."""
    from nextspan.importing.command import import_file

    typer.echo(import_file(_settings(), file, project, labels, encoding, field, _tag_names(tags)))


@app.command()
def serve(
    host: Annotated[str, _option("H", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, _port("Its port.")] = 9090,
    tagger: Annotated[
        Path | None, _option("DIR", "Tag texts at POST /tag instead, with this export.")
    ] = None,
) -> None:
    """Run the backend that Label Studio talks to, or a service that tags texts."""
    from nextspan.service.serve import serve, serve_tagger

    if tagger:
        serve_tagger(_settings(), tagger, host, port)
    else:
        serve(_upgraded(), host, port)


@app.command()
def worker() -> None:
    """Run jobs from the Redis at REDIS_URL."""
    from nextspan.service.serve import work

    work(_upgraded())


@app.command()
def connect(
    project: ProjectId,
    url: Annotated[
        str | None,
        Option(help="Our address, as Label Studio reaches it.  [default: http://127.0.0.1:9090]"),
    ] = None,
    llm_budget: Annotated[
        int | None, _option("N", "The most texts to send to the LLM; 0 for none.", min=0)
    ] = None,
) -> None:
    """Add the backend to a project, or resume a paused one."""
    from nextspan.service.commands.connect import connect

    typer.echo(connect(*_project(project), url, llm_budget))


@app.command()
def passages(
    project: ProjectId,
    stop: Annotated[
        bool, Option("--stop", help="Serve whole documents again, and keep the passages' labels.")
    ] = False,
) -> None:
    """Make a second project, in which people label passages of this one's long documents."""
    from nextspan.service.commands.passages import make_passage_project, stop_passages

    command = stop_passages if stop else make_passage_project
    typer.echo(command(*_project(project)))


@app.command()
def audit(
    project: Annotated[
        int | None, _option("ID", "As in Label Studio's /projects/ID.", min=1)
    ] = None,
    tagged: Annotated[
        Path | None, _option("FILE", "Audit the output of `nextspan tag` instead.")
    ] = None,
    items: Annotated[
        int | None, _option("N", "To add.  [default: what the dashboard advises, or 50]", min=1)
    ] = None,
    likeliest: Annotated[
        bool, Option("--likeliest", help="Take the labelled items most likely to have an error.")
    ] = False,
) -> None:
    """Copy a sample of the corpus to a project in which it is read with no spans shown."""
    if project and not tagged:
        from nextspan.service.commands.audit import audit

        typer.echo(audit(*_project(project), items, likeliest=likeliest))
    elif tagged and not project and not likeliest:
        from nextspan.importing.tagged_audit import audit_tagged

        typer.echo(audit_tagged(_settings(), tagged, items))
    else:
        raise NextspanError("Give either --project ID, or --tagged FILE without --likeliest.")


@app.command()
def disconnect(project: ProjectId) -> None:
    """Remove the backend from a project, and undo our changes."""
    from nextspan.service.commands.connect import disconnect

    typer.echo(disconnect(*_project(project)))


@app.command()
def forget(project: ProjectId) -> None:
    """Delete all that is stored of a disconnected or deleted project."""
    from nextspan.service.commands.connect import forget

    typer.echo(forget(*_project(project)))


@app.command()
def rename(
    project: ProjectId,
    old: Annotated[str, _argument("OLD", "A label that the config no longer has.")],
    new: Annotated[
        list[str] | None, _argument("NEW...", "Its label now; several, if it was split.")
    ] = None,
    drop: Annotated[bool, Option("--drop", help="Its spans are no entities any more.")] = False,
) -> None:
    """Say what became of a label, so that its earlier spans are learned again."""
    from nextspan.service.commands.rename import rename

    typer.echo(rename(*_project(project), old, new or [], drop=drop))


@app.command()
def restore(project: ProjectId) -> None:
    """Put back the annotations that Label Studio dropped from an uploaded file."""
    from nextspan.service.commands.restore import restore

    typer.echo(restore(*_project(project)))


@app.command()
def doctor(
    project: Annotated[
        int | None, _option("ID", "Check this project, not all that we serve.", min=1)
    ] = None,
) -> None:
    """Check the set-up, and say how to mend what is wrong."""
    from nextspan.service.doctor import FAULT, examine

    faulty = False
    for level, subject, message in examine(project, _upgraded):
        typer.echo(f"{level:8}{subject}: {message}")
        faulty |= level == FAULT
    raise typer.Exit(int(faulty))


@app.command()
def export(
    project: ProjectId,
    out: Annotated[Path, _option("DIR", "An earlier export there is replaced.")],
    everything: Annotated[
        bool, Option("--all", help="Also write every task, with the tagger's spans on the rest.")
    ] = False,
    model: Annotated[
        Path | None, _option("DIR", "From `nextspan train`, to help the tagger in --all.")
    ] = None,
) -> None:
    """Write a project's tagger, and its labels as CoNLL and JSON Lines."""
    from nextspan.migrations import writable
    from nextspan.service.commands.export import export

    with writable(_settings(), project) as settings:
        typer.echo(export(*_project(project, settings), out, everything=everything, model=model))


@app.command()
def terms(
    project: ProjectId,
    file: Annotated[
        Path, _argument("FILE", "A table of term and label, or spaCy's or Prodigy's patterns.")
    ],
    encoding: FileEncoding = "utf-8",
) -> None:
    """Replace a project's term list with a file's. An empty file removes it."""
    from nextspan.service.commands.terms import replace_terms

    typer.echo(replace_terms(*_project(project), file, encoding))


@app.command()
def concepts(
    project: ProjectId,
    file: Annotated[Path, _argument("FILE", "A table of id, name and synonyms, or OBO.")],
    encoding: FileEncoding = "utf-8",
) -> None:
    """Replace the vocabulary to which a project's spans are linked. An empty file removes it."""
    from nextspan.service.commands.concepts import replace_concepts

    typer.echo(replace_concepts(*_project(project), file, encoding))


@app.command()
def tag(
    folder: Annotated[Path, _argument("DIR", "An export, or only its folder `tagger`.")],
    file: Annotated[
        Path,
        _argument("FILE", "PDF, Word, a folder, or a text a line. With --field, a table or JSON."),
    ],
    field: TextField = None,
    encoding: FileEncoding = "utf-8",
    recall: Recall = None,
    out: Annotated[
        Path | None, _option("FILE", "Write there. The same command resumes after a stop.")
    ] = None,
    workers: Workers = 1,
) -> None:
    """Tag a file with an export, as JSON Lines."""
    from nextspan.inference.tagging import tag
    from nextspan.inference.thresholds import as_target

    target = None if recall is None else as_target(recall)
    options: dict[str, Any] = {"field": field, "encoding": encoding, "workers": workers}
    if tag(folder.expanduser(), file, out, target=target, **options):
        raise typer.Exit(_SOME_LEFT_OUT)


@app.command()
def redact(
    folder: Annotated[Path, _argument("EXPORT", "Written by `nextspan export`.")],
    out: Annotated[Path, _option("DIR", "Gets redacted.jsonl and statement.html.")],
    file: Annotated[
        Path | None, _argument("[FILE]", "Texts, as for `tag`.  [default: the export's corpus]")
    ] = None,
    recall: Annotated[
        str | None, _option("N", "The percentage to cover.  [default: the project's target, or 99]")
    ] = None,
    key: Annotated[
        Path | None, _option("FILE", "Gets what each stand-in replaced. Keep it secret.")
    ] = None,
    field: TextField = None,
    encoding: FileEncoding = "utf-8",
    workers: Workers = 1,
) -> None:
    """Replace the spans in texts by stand-ins, and state how much is covered."""
    from nextspan.inference.redaction import redact
    from nextspan.inference.thresholds import as_target

    target = None if recall is None else as_target(recall)
    options: dict[str, Any] = {"field": field, "encoding": encoding, "workers": workers}
    redaction = redact(folder, file, out, target=target, key=key, **options)
    typer.echo(redaction.in_words(out))
    if file and redaction.left_out:
        raise typer.Exit(_SOME_LEFT_OUT)


@app.command()
def train(
    folder: Annotated[Path, _argument("EXPORT", "Written by `nextspan export --all`.")],
    out: Annotated[Path, _option("DIR", "Gets the model and its card.")],
    encoder: Annotated[
        str | None, _option("E", "A model's name or folder.  [default: the tagger's]")
    ] = None,
    minutes: Annotated[
        float | None, _option("M", "Train on less, so as to take about so long.", min=0.1)
    ] = None,
    fast: Annotated[
        bool,
        Option("--fast", help="Distil a fast tagger instead, for `tag`, `redact` and `serve`."),
    ] = False,
    hand_over: Annotated[
        float | None,
        _option("P", "With --fast, the percentage for the encoder.  [default: 4]", min=0, max=99),
    ] = None,
) -> None:
    """Fine-tune a transformer on an export, for use without nextspan; or distil a fast tagger."""
    for stop in (signal.SIGTERM, signal.SIGHUP):  # as Ctrl-C, which leaves nothing behind
        signal.signal(stop, signal.default_int_handler)
    if fast and not encoder and not minutes:
        from nextspan.inference.distillation import train_fast

        typer.echo(train_fast(folder, out, _upgraded().cache_dir, hand_over))
    elif not fast and hand_over is None:
        from nextspan.service.commands.train import train

        typer.echo(train(folder, out, _upgraded().cache_dir, encoder, minutes))
    else:
        raise NextspanError("--hand-over goes with --fast, and --encoder and --minutes do not.")


@app.command()
def merge(
    file: Annotated[Path, _argument("FILE", "Label Studio's JSON export.")],
    out: Annotated[Path, _option("DIR", "Gets labelled.jsonl and report.html.")],
    field: TextField = None,
    encoding: FileEncoding = "utf-8",
) -> None:
    """Merge a team's annotations, and report on the team. It needs no server."""
    from nextspan.service.commands.merge import merge

    typer.echo(merge(file, out, _settings(), encoding, field))


@app.command()
def strategies() -> None:
    """List the strategies."""
    from nextspan_strategies import STRATEGIES

    for strategy in STRATEGIES.values():
        typer.echo(f"{strategy.name:18}{strategy.summary} ({strategy.source})")


@app.command()
def simulate(
    pool: Annotated[
        Path,
        _argument("POOL", "CoNLL, or an export of Label Studio, doccano, Prodigy, spaCy or brat."),
    ],
    out: Annotated[Path, _option("DIR", "Gets report.html and CSV files.")],
    test: Annotated[
        Path | None, _option("FILE", "To score on.  [default: a fifth of POOL]")
    ] = None,
    strategy: Annotated[str | None, _option("A,B", "[default: NEXTSPAN_STRATEGY, and RS]")] = None,
    tagger: Annotated[str | None, _option("T", "As NEXTSPAN_TAGGER.")] = None,
    encoder: Annotated[str | None, _option("E", "A model's name or folder.")] = None,
    seeds: Annotated[int, _option("N", "Runs of each strategy.", min=1)] = 3,
    tokens: Annotated[
        str | None, _option("1000,2000", "End a round at each; stop at the last.")
    ] = None,
    sentences: Annotated[int | None, _option("N", "Stop at this many.", min=1)] = None,
    target_f1: Annotated[
        str | None, _option("F1", "Stop at this F1; `full` is that of training on all of POOL.")
    ] = None,
    schedule: Annotated[
        str,
        _option(
            "NAME",
            "growing: 16 tasks, then 40% more a round. doubling: 16, then batches that "
            "double. fixed: 2% of POOL, then equal batches.",
        ),
    ] = "growing",
    batch: Annotated[
        int | None, _option("N", "The first of doubling (2), or fixed's (10).", min=1)
    ] = None,
    concepts: Annotated[
        Path | None, _option("FILE", "A vocabulary to link to, as for `nextspan concepts`.")
    ] = None,
    passages: Annotated[
        bool, Option("--passages", help="Ask for passages of long texts, not for whole ones.")
    ] = False,
    accept: Annotated[
        float, _option("0.2", "The share of wrong pre-fills that are kept.", min=0, max=1)
    ] = 0,
    slip: Annotated[
        float, _option("0.05", "The share of the other spans that get an error.", min=0, max=1)
    ] = 0,
    field: TextField = None,
    tags: TagNames = "",
    encoding: FileEncoding = "utf-8",
) -> None:
    """Draw learning curves on a labelled corpus. Run it again to resume."""
    from nextspan.formats.concepts import read_concepts
    from nextspan.formats.corpus import read_corpus
    from nextspan.labelstudio.files.export_files import examples_in
    from nextspan.migrations import upgrade_simulation
    from nextspan.simulation import report, study
    from nextspan.simulation.plan import Plan

    settings = _settings(tagger=tagger, encoder=encoder)
    names = study.strategy_names(strategy, settings)
    plan = Plan.parsed(schedule, batch, tokens, sentences, target_f1)
    plan = replace(plan, accept=accept, slip=slip)
    plan = replace(plan, corpus_f1=settings.target_f1, corpus_recall=settings.target_recall)
    paths = [pool, test] if test else [pool]
    tag_names = _tag_names(tags)
    read_tasks = partial(examples_in, labels_tag=settings.labels_tag)
    corpora = [
        read_corpus(path, encoding, field=field, tag_names=tag_names, read_tasks=read_tasks)
        for path in paths
    ]
    vocabulary = read_concepts(concepts, encoding) if concepts else None
    simulation = study.prepare(
        *upgrade_simulation(out, corpora, settings),
        plan,
        out,
        runs=len(names) * seeds,
        passages=passages,
        concepts=vocabulary,
    )
    runs = study.run_all(simulation, names, seeds)
    typer.echo(report.write(simulation, runs, [path.name for path in paths]))
