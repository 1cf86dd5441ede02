"""The dashboard in each of a project's states, in Chromium, on a stand-in for Label Studio."""

import contextlib
import io
import os
import threading
import zipfile

import pytest
import requests
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from werkzeug.serving import make_server

import nextspan
from nextspan.importing.configs import LABELS, label_config
from nextspan.labelstudio import client_for
from nextspan.service.store import RoundState, schedule
from nextspan.service.web.dashboard import VIEWS
from nextspan.service.workers import runner
from tests.support import facts
from tests.support.audits import ServedWithAudits
from tests.support.browser import new_page
from tests.support.datasets import EXAMPLES, paragraphs
from tests.support.standin import Served, lines_of
from tests.support.studio import region
from tests.support.teams import careless

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def opened(browser, served, view="overview"):
    server = make_server("127.0.0.1", 0, served.routes.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    page = new_page(browser, width=1000)
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    page.goto(f"http://127.0.0.1:{server.server_port}/projects/1?view={view}")
    try:
        yield page
    finally:
        page.context.close()
        server.shutdown()


def check_looks(page, name):
    """Wide and light, then narrow and dark. PICTURES=folder keeps a picture of each."""
    for width, scheme in ((1000, "light"), (390, "dark")):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=scheme)
        found = Axe().run(page).response["violations"]
        assert [each for each in found if each["impact"] in ("serious", "critical")] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("PICTURES"):
            page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)


def said(page, words):
    expect(page.locator("#said")).to_contain_text(words)


def away(served):
    def send(*_, **__):
        raise requests.ConnectionError

    client_for(served.settings)._session.adapters["http://"].send = send


STATES = {
    "no task": (0, 0, None, "No score yet", "Import your texts"),
    "no label": (30, 0, None, "No score yet", "Start labelling"),
    "too few": (30, 3, None, "Too few to say", "Keep labelling"),
    "no target": (120, 28, None, "out of 100", "Set a target"),
    "on the way": (120, 28, 90, "more tasks", "Keep labelling"),
    "far off": (120, 28, 99, "It depends on people's errors", "Keep labelling"),
    "to confirm": (40, 28, 60, "an audit can confirm it", "Confirm it: read 20 tasks"),
    "reached": (40, 28, 60, "The target of 60 is reached", "then download"),
    "all labelled": (20, 20, None, "All is labelled by people", "Download the corpus"),
    "away": (40, 28, None, "out of 100", "Cannot reach Label Studio"),
    "a fault": (40, 28, None, "out of 100", "no <Labels> tag"),
}


@pytest.mark.parametrize("state", STATES)
def test_each_state_has_one_figure_and_one_step(tmp_path, browser, state):
    tasks, labelled, target, figure, step = STATES[state]
    served = ServedWithAudits(tmp_path, EXAMPLES[:tasks], labelled // 2, target_f1=target)
    served.settle("review")
    for row in served.studio.order()[: labelled - labelled // 2]:
        served.label(row["task"])
    served.settle("review", "refresh")
    if state == "reached":
        served.audit_without_a_slip(20)
    if state in ("away", "a fault"):
        away(served) if state == "away" else served.configure("<View/>")
        schedule.mark(served.project, "round", -60)
        schedule.rest(served.project, "round", -60)
        runner.run_job("round", 1, served.settings)
    assert all(served.routes.get(f"/projects/1?view={view}").status_code == 200 for view in VIEWS)
    with opened(browser, served) as page:
        assert figure in page.inner_text("#corpus") and step in page.inner_text("#step")
        check_looks(page, state)


def test_the_target_is_set_with_the_keyboard_and_outlasts_a_refresh(tmp_path, browser):
    served = Served(tmp_path, EXAMPLES[:60], 28)
    served.settle("review")
    with opened(browser, served) as page:
        page.get_by_label("Target F1").fill("0.6")
        served.label(29)
        served.settle("review")
        expect(page.locator("#progress")).to_contain_text("29 of 60")
        page.keyboard.press("Enter")
        said(page, "The target is F1 60.")
        served.run("review")
        expect(page.locator("#target")).to_contain_text("The target is probably reached")
        page.get_by_label("Target F1").fill("high")
        page.keyboard.press("Enter")
        said(page, "such as 95")
    served.studio.params = {"target_f1": 99}
    assert served.settle("review")["corpus"]["target"] == 99, "the newer of the two holds"


@pytest.fixture
def team(tmp_path):
    served = Served(tmp_path, EXAMPLES[:50], terms={"Place": ["Lima", "Tallinn"]})
    for id, each in [*served.gold.items()][:34]:
        for person in (1, 2, 3):
            spans = careless(each, 0) if person == 3 and id < 9 else each.spans
            served.studio.annotate(id, [region(*s[:3]) for s in spans], completed_by=person)
        theirs = [region(*span[:3]) for span in each.spans[:1]]
        served.studio.predict({"task": id, "model_version": "older", "result": theirs})
    served.settle("aggregate")
    served.settle("review")
    return served


def test_every_view_is_accessible(team, browser):
    team.run("corpus")
    with opened(browser, team) as page:
        for view, caption in VIEWS.items():
            page.get_by_role("navigation").get_by_role("link", name=caption).click()
            expect(page.locator("[aria-current]")).to_contain_text(caption)
            check_looks(page, view)


def test_a_disagreement_is_settled_exported_and_undone(team, browser):
    def exported(id):
        line = lines_of(team.export()[1] / "corpus.jsonl")[id - 1]
        return [(each["start"], each["end"], each["label"]) for each in line["spans"]]

    items = team.project.db.read("review")["items"]
    id, work = items[0]["task"], str([task["annotations"] for task in team.studio.tasks.values()])
    with opened(browser, team, "review") as page:
        heading = page.locator("#mistakes h2")
        expect(heading).to_have_text(f"{len(items)} tasks to review")
        page.locator(".answer", has_text="User 3").first.get_by_role("button").click()
        expect(heading).to_have_text(f"{len(items) - 1} tasks to review")
        assert exported(id) == [span[:3] for span in careless(team.gold[id], 0)]
        page.get_by_role("button", name="Dismiss").first.dblclick(delay=100)
        expect(page.locator("#done li")).to_have_count(2)
        team.settle("aggregate", "review")
        for left in (1, 0):
            page.get_by_role("button", name="Undo").first.click()
            expect(page.locator("#done li")).to_have_count(left)
        team.settle("aggregate", "review")
        expect(heading).to_have_text(f"{len(items)} tasks to review")
    assert exported(id) == [span[:3] for span in team.gold[id].spans]
    assert work == str([task["annotations"] for task in team.studio.tasks.values()])


def test_names_stay_while_label_studio_is_away(team):
    review = team.project.db.read("review")
    team.project.db.write("review", review | {"names": {"3": "cy@example.com"}})
    away(team)
    team.run("review")
    assert "cy@example.com" in team.routes.get("/projects/1?view=people").text


def test_a_rename_and_terms_need_no_terminal(tmp_path, browser):
    served = Served(tmp_path, EXAMPLES[:40], 28)
    served.settle()
    served.configure(label_config([*LABELS[:2], "Town", "Land"]))
    served.settle("review")
    with opened(browser, served) as page:
        page.get_by_role("link", name="Go to Set-up").click()
        check_looks(page, "rename")
        page.get_by_label("Town").check()
        page.get_by_role("button", name="Save").click()
        said(page, "exported as 'Town'")
        for content, words in ((b"caf\xe9,Town", "a.csv"), (b"term,label\nLima,Town", "1 of Town")):
            file = {"name": "a.csv", "mimeType": "text/csv", "buffer": content}
            page.get_by_label("Term list").set_input_files(file)
            page.get_by_role("button", name="Upload").click()
            said(page, words)
        page.get_by_role("button", name="Remove").click()
        said(page, "no longer has a term list")
    assert not served.settle("review")["adjusted"]


def test_a_click_counts_though_the_page_changes_while_the_button_is_down(tmp_path, browser):
    served = Served(tmp_path, EXAMPLES[:40], 28)
    served.settle("review")
    with opened(browser, served) as page:
        page.get_by_label("Target F1").fill("97")
        page.get_by_role("button", name="Set", exact=True).hover()
        page.mouse.down()
        served.studio.project["title"] = "Renamed meanwhile"
        served.settle()
        with page.expect_request_finished(lambda request: "view=overview" in request.url):
            page.evaluate("void refresh()")
        page.evaluate("new Promise(requestAnimationFrame)")
        page.mouse.up()
        said(page, "97")
        expect(page.locator("main")).to_contain_text("Renamed meanwhile")


def test_a_file_that_is_picked_while_the_page_changes_is_uploaded(tmp_path, browser):
    served = Served(tmp_path, EXAMPLES[:40], 28)
    served.settle("review")
    with opened(browser, served, "setup") as page:
        with page.expect_file_chooser() as dialogue:
            page.get_by_label("Term list").click()
        served.studio.project["title"] = "Renamed meanwhile"
        served.settle()
        expect(page.locator("main")).to_contain_text("Renamed meanwhile")
        file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"term,label\nLima,Place"}
        dialogue.value.set_files(file)
        page.get_by_role("button", name="Upload").click()
        said(page, "1 of Place")


def test_a_vocabulary_passages_and_downloads_need_no_terminal(tmp_path, browser):
    served = Served(tmp_path, paragraphs(8, 12), 1, config=facts.CONFIG.replace("Drug", "Person"))
    served.studio.tasks[1]["annotations"][0]["result"] = [region(0, 5, "Person")]
    served.settle("review")
    with opened(browser, served, "setup") as page:
        file = {"name": "v.csv", "mimeType": "text/csv", "buffer": b"id,name\nQ1,Lima"}
        page.get_by_label("Vocabulary").set_input_files(file)
        page.locator("#vocabulary").get_by_role("button", name="Upload").click()
        said(page, "links spans to 1 concepts")
        page.get_by_role("button", name="Make the passage project").click()
        said(page, "The passages are in project 2")
        served.settle()
        page.get_by_role("link", name="Downloads").click()
        page.get_by_role("button", name="Prepare the whole corpus").click()
        said(page, "being prepared")
        served.run("corpus")
        with page.expect_download() as table:
            page.get_by_role("link", name="spans.csv").click()
        assert table.value.path().read_text("utf-8-sig").startswith("id,span,start")
    archive = zipfile.ZipFile(io.BytesIO(served.routes.get("/projects/1/tagger.zip").data))
    archive.extractall(tmp_path / "handed")
    assert nextspan.load(tmp_path / "handed" / "tagger").tag([""]) == [[]]


def test_asking_for_draws_twice_draws_once(tmp_path):
    served = Served(tmp_path, EXAMPLES[:90], 5)
    served.settle()
    for _ in range(2):
        served.routes.post("/projects/1/draws", json={"tasks": 20})
        served.settle()
    assert len(RoundState.of(served.project).drawn) == 20


def test_the_page_updates_under_a_selection_and_no_item_moves(tmp_path, browser):
    served = Served(tmp_path, EXAMPLES[:60])
    for id in range(1, 21):
        served.label(id, completed_by=1)
        served.label(id, {"Person": "Place"}, completed_by=2)
    served.settle("aggregate")
    served.settle("review")
    with opened(browser, served, "review") as page:
        check_looks(page, "differences")
        items = page.locator(".item")
        before = items.evaluate_all("items => items.map(item => item.id)")
        page.locator(".item mark").first.select_text()
        selected = page.evaluate("getSelection().toString()")
        items.first.hover()
        review = served.project.db.read("review")
        served.project.db.write("review", review | {"items": review["items"][:0:-1], "listed": 19})
        expect(page.locator("nav")).to_contain_text("Review (19)")
        assert items.evaluate_all("items => items.map(item => item.id)") == before
        assert page.evaluate("getSelection().toString()") == selected != ""
        page.mouse.move(0, 0)
        expect(items).to_have_count(len(before) - 1)
