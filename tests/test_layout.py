"""Rules of the repository that no linter checks."""

import ast
import re
import sys
from pathlib import Path

import pytest

from nextspan.labelstudio.api.backends import unfit_for_webhooks
from nextspan.service.jobs.table import JOBS
from nextspan.service.store.database import RECORDS
from nextspan.service.store.records import Record
from tools.check_python import obstacle

ROOT = Path(__file__).parents[1]
SOURCE = [*ROOT.glob("backend/**/*.py"), *ROOT.glob("strategies/**/*.py")]


def test_no_private_name_of_torch_or_rq_is_used():
    private = re.compile(r"torch(\.\w+)*\._[a-z]|def _install_signal")
    assert [path.name for path in SOURCE if private.search(path.read_text())] == []


def outside(*folders):
    """The source files that lie in none of these folders of the package."""
    package = ROOT / "backend/nextspan"
    inside = [package / folder for folder in folders]
    paths = package.rglob("*.py")
    return [path for path in paths if not any(map(path.is_relative_to, inside))]


def test_only_the_store_names_a_record_or_a_table():
    call = re.compile(r"\bdb\.(read|write|rows|select|update|replace|revision|readable_rows)\(")
    paths = outside("service/store", "migrations")
    assert [path.name for path in paths if call.search(path.read_text())] == []
    assert sorted(record.key for record in records_below(Record)) == sorted(RECORDS)


def records_below(base):
    for record in base.__subclasses__():
        yield from [record] if hasattr(record, "key") else records_below(record)


def test_few_places_ask_whether_an_item_is_a_passage():
    asks = re.compile(r"\.(copy_of|passages|shares_documents|is_served|serves_passages)\b")
    places = [
        f"{path.name}: {node.name}"
        for path in outside("service/serving", "service/store", "migrations")
        if "service" in path.parts
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef) and asks.search(ast.unparse(node))
    ]
    assert 0 < len(places) < 10, places


def test_the_stateful_tests_oracle_shares_no_code_with_nextspan():
    source = (ROOT / "tests/life/oracle.py").read_text()
    imported = re.findall(r"^\s*(?:from|import) (\w+)", source, re.MULTILINE)
    assert imported and set(imported) <= sys.stdlib_module_names


def test_each_job_is_in_the_module_of_its_name():
    assert [job.run.__module__.rpartition(".")[2] for job in JOBS.values()] == list(JOBS)


def test_composes_backend_has_a_name_that_a_webhook_may_have():
    compose = (ROOT / "docker-compose.yml").read_text()
    url, host = re.search(r'--connect-sample, "(http://(.*):9090)"', compose).groups()
    assert not unfit_for_webhooks(url) and f"aliases: [{host}]" in compose


@pytest.mark.parametrize(
    ("version", "system", "machine", "cause"),
    [
        ((3, 10, 1), "Linux", "x86_64", "3.11 or later"),
        ((3, 14, 0), "Linux", "x86_64", "Label Studio does not run"),
        ((3, 12, 0), "Darwin", "x86_64", "Intel Macs"),
    ],
)
def test_make_stops_where_it_cannot_install(version, system, machine, cause):
    assert cause in obstacle(version, system, machine, True)
    assert obstacle((3, 13, 9), "Darwin", "arm64", True) is None


def test_a_windows_checkout_keeps_the_line_ends_that_the_images_scripts_need():
    assert "* text=auto eol=lf" in (ROOT / ".gitattributes").read_text().splitlines()


def test_composes_dashboard_links_to_the_label_studio_that_it_is_given():
    assert (
        "${LABEL_STUDIO_PUBLIC_URL:-${LABEL_STUDIO_URL:-"
        in (ROOT / "docker-compose.yml").read_text()
    )
