"""The routes alone, with no worker behind them."""

import contextlib
import html
import json
import re
import sqlite3
from dataclasses import replace
from urllib.parse import urljoin

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nextspan.core import files
from nextspan.labelstudio.api.connection import Connection
from nextspan.service.store import ProjectRecord, RoundState, Store, schedule
from nextspan.service.web.routes import create_app
from nextspan.settings import Settings
from tests.support.studio import CONFIG

POSTS = ["/setup", "/predict", "/webhook", "/fit"]
KEYS = st.sampled_from(
    ["project", "id", "tasks", "data", "text", "schema", "label_config", "extra_params", "terms"]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, -1, 2**70, 1.5, "1.2", "\ud83d", CONFIG]) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@pytest.fixture
def client(tmp_path):
    return lambda **values: create_app(Settings(data_dir=tmp_path, **values)).test_client()


@pytest.mark.parametrize(
    "event",
    [
        {"action": "START_TRAINING", "project": {"id": 4}},
        {"action": "ANNOTATIONS_CREATED", "project": {"id": 4}, "annotation": [{"id": 1}]},
        {"action": "ANNOTATIONS_DELETED", "project": {"id": 4}, "annotations": [{"id": 1}]},
        {
            "action": "TASKS_CREATED",
            "project": {"id": 4},
            "tasks": [{"data": {"text": "a"}}] * 5000,
        },
        {"action": "TASKS_DELETED", "project": {"id": 4}},
        {"action": "ANNOTATION_CREATED"},
        {},
    ],
)
def test_every_event_is_accepted_and_asks_for_a_round(client, tmp_path, event):
    project = Store(tmp_path).project(4)
    ProjectRecord().save(project)
    assert client().post("/webhook", json=event).status_code == 200
    assert schedule.markers_of(project).asked("round")


def test_a_setup_with_nothing_new_starts_no_job(client, tmp_path):
    project, routes, state = Store(tmp_path).project(4), client(), ProjectRecord(version="ours")
    state.connection.backend = 1
    state.save(project)
    body = {
        "project": "4.17",
        "schema": CONFIG,
        "hostname": "http://example.com",
        "access_token": "x",
    }
    assert routes.post("/setup", json=body).json == {"model_version": "ours"}
    schedule.take(project, "round")
    routes.post("/setup", json=body)
    assert not schedule.markers_of(project).asked("round") and ProjectRecord.of(project).xml == ""


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(POSTS), st.dictionaries(KEYS, VALUES) | VALUES, st.booleans())
def test_a_malformed_request_never_gets_a_500(client, route, body, with_project):
    body = body | {"project": 1} if with_project and isinstance(body, dict) else body
    assert client().post(route, data=json.dumps(body)).status_code < 500


@pytest.mark.parametrize(
    ("body", "code", "name"),
    [
        (b"\xff{", 400, "not valid JSON"),
        (b'{"a":' * 101 + b"1" + b"}" * 101, 400, "nesting limit"),
        (b"[" * 9000, 400, "nesting limit"),
        (b" " * 20_000, 413, "NEXTSPAN_MAX_REQUEST_MB"),
        (
            json.dumps(
                {"project": 1, "label_config": CONFIG, "tasks": [{"data": {"text": "a" * 51}}]}
            ),
            413,
            "NEXTSPAN_MAX_TASK_CHARACTERS",
        ),
    ],
    ids=range(5),
)
def test_a_limit_is_named(client, body, code, name):
    answer = client(max_request_mb=0.01, max_task_characters=50).post("/predict", data=body)
    assert answer.status_code == code and name in answer.json["error"]


def test_basic_auth_covers_every_route_but_health(client):
    routes = client(basic_auth_user="user", basic_auth_pass="pä:ss")
    for rule in routes.application.url_map.iter_rules():
        path, method = (
            rule.rule.replace("<int:id>", "1"),
            "POST" if "POST" in rule.methods else "GET",
        )
        logins = None, ("user", "wrong"), ("user", "pä:ss")
        refused = [
            routes.open(path, method=method, auth=each).status_code == 401 for each in logins
        ]
        assert refused == [path != "/health"] * 2 + [False], path


def test_stored_files_carry_a_format_and_a_newer_one_is_left_alone(client, tmp_path):
    project = Store(tmp_path).project(1)
    RoundState().save(project)
    with contextlib.closing(sqlite3.connect(project.db.path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (files.FORMAT,)
        connection.execute("PRAGMA user_version = 99")
    status = client().get("/api/projects/1").json
    assert status["state"] == "failed" and "Upgrade nextspan" in status["error"]
    assert "Upgrade nextspan" in client().get("/projects/1").text
    RoundState(round=7).save(Store(tmp_path).project(2))
    assert 'nextspan_rounds_total{project="2"} 7' in client().get("/metrics").text


def test_one_damaged_project_leaves_the_others_their_metrics(client, tmp_path):
    store = Store(tmp_path)
    for id in (1, 2):
        RoundState(round=id).save(store.project(id))
    for damage in ("", "{", "SQLite format 3\0" * 99):
        store.project(1).db.path.write_text(damage)
        assert 'nextspan_rounds_total{project="2"} 2' in client().get("/metrics").text
        assert "project.sqlite is damaged" in client().get("/api/projects/1").json["error"]


def test_a_browser_gets_pages_and_a_program_gets_json(client, tmp_path):
    ProjectRecord().save(Store(tmp_path).project(1))
    browser = {"headers": {"Accept": "text/html"}, "follow_redirects": True}
    for path, page in (("/projects", "/"), ("/projects/", "/"), ("/projects/1/", "/projects/1")):
        moved = client().get(path)
        assert urljoin(f"http://host/sub{path}", moved.location) == f"http://host/sub{page}"
    missing = client().get("/projects/999", **browser)
    assert (missing.status_code, missing.mimetype) == (404, "text/html")
    assert "nextspan connect --project 999" in missing.text
    assert "not connected" in client().get("/api/projects/999", **browser).json["error"]


def test_the_example_in_a_refusal_is_accepted(client):
    def setup(params):
        return client().post("/setup", json={"project": 1, "extra_params": params})

    shown = html.unescape(setup({"terms": ["aspirin"]}).status)
    assert setup(re.search("{.*}", shown)[0]).status_code == 200
    refused = client().post("/setup", json={"project": 1, "schema": "<View/>"}).status
    assert "<" not in refused and '<Labels toName="text">' in html.unescape(refused)


def test_the_front_page_lists_what_is_served_with_the_corpus_score(client, tmp_path):
    served = Connection(backend=1, titles=["ours"])
    records = {
        "Served": ProjectRecord(connection=served),
        "Model deleted": ProjectRecord(connection=replace(served, backend=None)),
        "Disconnected": ProjectRecord(connection=replace(served, undone=True)),
        "Gone": ProjectRecord(connection=served, deleted=True),
        "Refused": ProjectRecord(),
    }
    for id, (title, record) in enumerate(records.items(), 1):
        replace(record, title=title, created="then").save(Store(tmp_path).project(id))
    Store(tmp_path).project(1).db.write("review", {"corpus": {"f1": 77.0}})
    page = client().get("/").text
    assert [title for title in records if f">{title}<" in page] == ["Served", "Model deleted"]
    assert ">77.0<" in page


@pytest.mark.parametrize(("labelled", "looked"), [(29, False), (30, True)])
def test_a_page_says_what_is_not_checked_yet_and_what_it_needs(client, tmp_path, labelled, looked):
    project = Store(tmp_path).project(1)
    ProjectRecord().save(project)
    RoundState(round=3, tasks=99, labelled=labelled, learned=labelled).save(project)
    labels = [{"label": "Place", "spans": 2, "score": None}]
    project.db.write("review", {"labelled": labelled, "items": [], "labels": labels})
    page = client().get("/projects/1?view=review").text
    mistakes = page.split('id="mistakes"')[1].split("</section>")[0]
    assert ("None found" in mistakes, "needs 30 labelled" in mistakes) == (looked, not looked)
    assert "needs 10 of its spans" in client().get("/projects/1?view=labels").text


def test_only_our_own_page_can_dismiss_an_item(client, tmp_path):
    project, routes = Store(tmp_path).project(1), client()
    item = {"task": 7, "key": "k", "answers": [["1", [["Anna ran", ""]]]], "suggested": []}
    project.db.write("review", {"labelled": 40, "items": [item], "names": {}})
    route, view, body = "/projects/1/dismissed", "/projects/1?view=review", {"task": 7, "key": "k"}
    for refused in (
        {"data": json.dumps(body), "content_type": "text/plain"},
        {"json": body, "headers": {"Origin": "http://other.example.com"}},
        {"json": body, "headers": {"Sec-Fetch-Site": "same-site"}},
    ):
        assert routes.post(route, **refused).status_code == 403
    assert routes.get(route).status_code == 405 and "Anna ran" in routes.get(view).text
    assert routes.post(route, json={"task": 8}).status_code == 404
    assert routes.post(route, json=body, headers={"Origin": "http://localhost"}).status_code == 200
    assert "Anna ran" not in client().get(view).text
    project.db.write("review", {"labelled": 40, "items": [item | {"key": "new"}], "names": {}})
    assert "Anna ran" in routes.get(view).text, "a new answer makes a new item"


@pytest.mark.parametrize(
    ("host", "is_served"),
    [
        *((name, True) for name in ("127.0.0.1:9090", "localhost", "[::1]:9090", "backend:9090")),
        *(
            (name, True)
            for name in ("host.docker.internal:9090", "nextspan.internal", "Ours.example")
        ),
        *((name, False) for name in ("other.example", "localhost.example:9090", "1.2.3.example.")),
    ],
)
def test_with_no_password_a_web_sites_name_is_not_served(client, host, is_served):
    headers = {"Host": host, "X-Forwarded-Host": "localhost"}
    settings = {"allowed_hosts": " ours.example, x"} if "Ours" in host else {}
    assert client(**settings).get("/", headers=headers).status_code == (200 if is_served else 403)
    locked = client(basic_auth_user="a", basic_auth_pass="b")
    assert locked.get("/", headers=headers, auth=("a", "b")).status_code == 200


@pytest.mark.parametrize("route", POSTS)
def test_another_sites_page_can_post_to_no_route(client, route):
    def post(**headers):
        body = {"data": '{"project": 1, "tasks": []}', "content_type": "text/plain"}
        return client().post(route, headers=headers, **body).status_code

    assert post() < 300 and post(Origin="http://localhost") < 300
    assert post(Origin="http://other.example") == post(Origin="null") == 403
    assert post(Origin="http://localhost", **{"Sec-Fetch-Site": "cross-site"}) == 403
