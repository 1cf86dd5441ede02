"""The routes alone, with no worker behind them."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nextspan import files
from nextspan.service.project.folder import State, Store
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
    project.save(State())
    assert client().post("/webhook", json=event).status_code == 200
    assert project.marker("wake")


def test_a_setup_with_nothing_new_starts_no_job(client, tmp_path):
    project, routes, state = Store(tmp_path).project(4), client(), State(version="ours")
    state.connection.backend = 1
    project.save(state)
    body = {
        "project": "4.17",
        "schema": CONFIG,
        "hostname": "http://example.com",
        "access_token": "x",
    }
    assert routes.post("/setup", json=body).json == {"model_version": "ours"}
    project.marker("wake").clear()
    routes.post("/setup", json=body)
    assert not project.marker("wake") and project.state().xml == ""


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
    project.save(State())
    path = project.folder / "state.json"
    path.write_text(path.read_text().replace(f'"format": {files.FORMAT}', '"format": 99'))
    status = client().get("/api/projects/1").json
    assert status["state"] == "failed" and "Upgrade nextspan" in status["error"]
    assert "Upgrade nextspan" in client().get("/projects/1").text
