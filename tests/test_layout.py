"""Rules of the repository that no linter checks."""

import re
from pathlib import Path

import pytest

from nextspan.labelstudio.api.backends import unfit_for_webhooks
from tools.check_python import obstacle

ROOT = Path(__file__).parents[1]
SOURCE = [*ROOT.glob("backend/**/*.py"), *ROOT.glob("strategies/**/*.py")]


def test_no_private_name_of_torch_or_rq_is_used():
    private = re.compile(r"torch(\.\w+)*\._[a-z]|def _install_signal")
    assert [path.name for path in SOURCE if private.search(path.read_text())] == []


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
