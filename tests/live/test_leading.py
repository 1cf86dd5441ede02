"""What whoever leads the labelling sees, and leaves with."""

import json
import shutil

from playwright.sync_api import expect

import nextspan
from nextspan.formats.corpus import read_corpus
from nextspan.service.store import Sample
from tests.support.backend import nextspan as run
from tests.support.browser import new_page
from tests.support.studio import CONFIG, SAMPLE, region, sample_tasks, spans_in
from tests.support.waiting import until

MARKUP = '<img src=x onerror="window.hacked=1">'


def test_a_random_task_leads_without_spans_until_it_is_taken(backend, new_project, ann, tmp_path):
    project = new_project(sample_tasks(100, labelled=12))
    backend.connect(project, audit_share=0.34)
    status, served = backend.settle(project), []
    for labelled in range(13, 19):
        if labelled == 15:
            drawn = status["queue"][0]
            assert backend.fit(project)["queue"][0] == drawn
        task = ann.next_task(project)
        assert task["id"] == status["queue"][0]
        served.append((task["id"], bool(task["predictions"][0]["result"])))
        ann.submit(task, project.gold(task["id"]))
        status = backend.settle(project, labelled=labelled)
    stored = backend.store.project(project.id)
    until(lambda: stored.db.read("review").get("labelled") == 18)
    drawn = Sample.of(stored).drawn
    assert stored.db.read("review")["drawn"]["tasks"] == len(drawn) < 10
    score = backend.status(project)["score"]
    assert (score["kind"], score["tasks"]) == ("random", len(drawn))
    assert backend.run("export", "--project", project.id, "--out", tmp_path).returncode == 0
    records = map(json.loads, (tmp_path / "labelled.jsonl").read_text().splitlines())
    random = {record["id"] for record in records if record["random"]}
    assert [(id in random, filled) for id, filled in served[2::3]] == [(True, False)] * 2
    assert len(read_corpus(tmp_path / "test.conll")) >= len(random)


def test_terms_fill_in_the_very_first_task(backend, new_project, ann):
    project = new_project(sample_tasks(30))
    backend.connect(project, terms={"Place": ["Tallinn"], "Plaice": ["x"]})
    assert "Did you mean Place" in backend.settle(project, labelled=0)["warnings"][0]
    assert spans_in(ann.next_task(project)["predictions"][0]["result"]) == [(23, 30, "Place")]


def test_an_export_tags_as_the_live_backend_does(backend, new_project, tmp_path):
    project = new_project(sample_tasks(80, labelled=40))
    backend.connect(project)
    backend.settle(project)
    for _ in range(2):
        assert (
            backend.run("export", "--project", project.id, "--out", tmp_path / "a").returncode == 0
        )
    folder = shutil.move(tmp_path / "a", tmp_path / "moved")
    texts = [*(each.document.text for each in SAMPLE[100:130]), "", "🚀 Anna\u2028met Bob"]
    live = [spans_in(result) for result in backend.predict(project, *texts)]
    tagger = nextspan.load(folder)
    found = tagger.tag(texts)
    assert [[(s["start"], s["end"], s["label"]) for s in spans] for spans in found] == live
    order = tagger.rank(texts, strategy="dpte")
    assert sorted(order) == list(range(32)) and order[-1] == 30 and tagger.rank([]) == []

    (tmp_path / "texts.txt").write_text("\ufeff" + "\r\n".join(texts) + "\r\n", newline="")
    done = run("tag", folder, tmp_path / "texts.txt", NEXTSPAN_DATA_DIR=tmp_path / "unused")
    printed = [json.loads(line) for line in done.stdout.split("\n")[:-1]]
    assert printed == [
        {"text": t, "spans": s, "tagger": tagger.version} for t, s in zip(texts, found, strict=True)
    ]
    assert not (tmp_path / "unused").exists()
    assert [e.spans for e in read_corpus(folder / "labelled.jsonl")] == [
        e.spans for e in SAMPLE[:40]
    ]
    written = sum(len(each.spans) for each in read_corpus(folder / "train.conll"))
    assert written == sum(len(each.spans) for each in SAMPLE[:40])


def test_the_dashboard_keeps_text_as_text_and_updates_itself(backend, new_project, browser, ann):
    config = CONFIG.replace("</Labels>", '<Label value="&lt;b&gt;Bold&lt;/b&gt;"/></Labels>')
    tasks = [*sample_tasks(70, labelled=68), {"text": f"Anna wrote {MARKUP} in Oslo."}]
    tasks[0]["annotations"] = [{"result": [region(0, 11, "<b>Bold</b>")]}]
    project = new_project(tasks, config, title="<i>Title</i>")
    backend.connect(project)
    page, hosts = new_page(browser), set()
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    page.goto(backend.url)
    page.locator(f'a[href="projects/{project.id}"]').click()
    expect(page.locator("h1")).to_have_text("<i>Title</i>")
    page.get_by_role("link", name="Review").first.click()
    expect(page.locator(f'#mistakes a[href$="data?task={project.ids[0]}"]')).to_be_visible()
    assert page.locator("main img, main i, .answer mark b").count() == 0
    page.get_by_role("link", name="Labels").click()
    expect(page.locator("#score")).to_contain_text("Cross-validated on 68 tasks")
    expect(page.locator("#next")).to_contain_text(MARKUP)
    expect(page.locator("#labels")).to_contain_text("<b>Bold</b>")
    assert page.locator("main img, main i, #labels b").count() == 0

    page.get_by_role("link", name="People").click()
    expect(page.locator("#annotators")).to_be_visible()
    page.locator("header a").focus()
    task = ann.next_task(project)
    kept = [each | {"origin": "prediction"} for each in task["predictions"][0]["result"]]
    ann.submit(task, kept[:1], lead_time=7)
    expect(page.locator("#annotators tr", has_text=ann.email)).to_contain_text(f"of {len(kept)}")
    expect(page.locator("header a")).to_be_focused()
    assert page.evaluate("window.hacked") is None and hosts == {backend.url.split("/")[2]}
