"""The docs agree with the code. Run as a module, this rewrites the generated tables."""

import re
from pathlib import Path

import pytest

from nextspan.settings import ProjectSettings, Settings, variable
from nextspan_strategies import STRATEGIES

ROOT = Path(__file__).parents[1]
SETTINGS = ROOT / "docs" / "settings.md"


def table(*rows):
    lines = ["| " + " | ".join(row) + " |\n" for row in rows]
    return "".join([lines[0], "|---" * len(rows[0]) + "|\n", *lines[1:]])


def setting(name):
    field = Settings.model_fields[name]
    shown = field.default_factory is None and field.default not in (None, "", {})
    default = f"`{str(field.default).lower()}`" if field.default is False else f"`{field.default}`"
    return f"`{variable(name)}`", default if shown else "", field.description


def with_tables(page):
    head, own = ("Variable", "Default", "Meaning"), ProjectSettings.model_fields
    tables = {
        "project": table(head, *map(setting, own)),
        "server": table(head, *(setting(n) for n in Settings.model_fields if n not in own)),
        "strategies": table(
            ("Name", "Serves first", "From"),
            *((f"`{each.name}`", each.summary, each.source) for each in STRATEGIES.values()),
        ),
    }
    for name, content in tables.items():
        before, rest = page.split(f"<!-- {name} -->\n")
        page = f"{before}<!-- {name} -->\n{content}{rest[rest.index('<!-- end -->') :]}"
    return page


def test_the_tables_of_settings_and_strategies_are_current():
    page = SETTINGS.read_text("utf-8")
    assert page == with_tables(page), "run: python -m tests.test_docs"


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_compose_passes_every_setting_on():
    compose = (ROOT / "docker-compose.yml").read_text("utf-8")
    missing = {name for name in Settings.model_fields if f"  {variable(name)}:" not in compose}
    assert missing == {"data_dir"}  # the image sets it


if __name__ == "__main__":
    SETTINGS.write_text(with_tables(SETTINGS.read_text("utf-8")), "utf-8")
