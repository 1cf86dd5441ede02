import pytest

from nextspan.demo.studio import free_port
from nextspan.errors import NextspanError
from nextspan.labelstudio.api.backends import add_backend, is_blocked
from nextspan.service import doctor
from nextspan.service.doctor import FAULT, examine
from nextspan.settings import Settings
from tests.support.faults import other_model
from tests.support.studio import Person, sample_tasks

LEXICAL = {"NEXTSPAN_TAGGER": "lexical"}


@pytest.fixture
def faults(backend, monkeypatch):
    def found(project=None, **settings):
        with monkeypatch.context() as patch:
            for name, value in (backend.settings | LEXICAL | settings).items():
                patch.setenv(name, str(value))
            findings = examine(project and project.id, Settings.from_environment)
            return "\n".join(f"{f.subject}: {f.message}" for f in findings if f.level == FAULT)

    return found


def test_each_fault_of_a_project_is_named(backend, new_project, faults):
    project = new_project(sample_tasks(10, labelled=3))
    assert "not connected" in faults(project)
    backend.connect(project)
    backend.settle(project)
    healthy = backend.run("doctor", "--project", project.id)
    assert healthy.returncode == 0 and "roberta" in healthy.stdout, healthy.stdout
    assert "does not send our basic auth" in faults(
        project, BASIC_AUTH_USER="a", BASIC_AUTH_PASS="b"
    )
    project.mute()
    assert "webhook: No active one" in faults(project)
    project.change(sampling="Sequential sampling")
    assert "Sequential sampling ignores our order" in faults(project)
    project.change(show_collab_predictions=False)
    assert all(name in faults(project) for name in ("pre-labelling: It is off", "model version"))
    broken = backend.run("doctor", "--project", new_project([], "<View></View>").id, **LEXICAL)
    assert broken.returncode == 1 and "no <Labels> tag" in broken.stdout


def test_a_backend_that_is_down_or_has_moved(own_backend, backend, new_project, faults):
    moved, project = own_backend(NEXTSPAN_TAGGER="lexical"), new_project(sample_tasks(3))
    moved.connect(project)
    moved.settle(project)
    moved.stop()
    assert f"no answer from {moved.url}" in faults(project, **moved.settings)
    body = {"project": project.id, "url": backend.url}
    project.api.call("PATCH", f"/api/ml/{project.backend()['id']}", body)
    assert "leaves its webhook behind" in faults(project)


def test_what_hides_our_spans_is_named(backend, new_project, faults):
    project = new_project(sample_tasks(3), show_collab_predictions=False)
    backend.connect(project)
    assert "prelabel tasks" in backend.settle(project)["warnings"][0]
    project = new_project(sample_tasks(3))
    with other_model() as other:
        project.api.call("POST", "/api/ml/", {"project": project.id, "url": other, "title": "Old"})
        backend.connect(project)
        assert "first model, 'Old'" in backend.settle(project)["warnings"][0]
        assert "first model, 'Old'" in faults(project)


def test_a_blocked_local_address(new_project, faults, monkeypatch):
    monkeypatch.setattr(doctor, "DEFAULT_URL", "http://127.0.0.2:9090")
    project = new_project([])
    with pytest.raises(NextspanError, match="USE_DEFAULT_BANNED_SUBNETS"):
        add_backend(project.api, project.id, "http://127.0.0.2:9090", None)
    assert "USE_DEFAULT_BANNED_SUBNETS" in faults(project) and "serve" not in faults(project)
    assert not is_blocked(project.api, project.id, "http://127.0.0.1:9090")
    assert project.api.get("/api/ml/", project=project.id) == project.webhooks() == []


def test_each_fault_of_the_settings_is_named(studio, faults, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    (tmp_path / "file").touch()
    assert "Inside a container" in faults(LABEL_STUDIO_URL=f"http://{nowhere}")
    assert "LABEL_STUDIO_URL" in faults(LABEL_STUDIO_URL=f"{studio.url}/projects/1")
    assert "refused the token" in faults(LABEL_STUDIO_API_KEY="wrong")
    assert "SECRET_KEY" in faults(LABEL_STUDIO_API_KEY="a.b.c")
    assert "REDIS_URL" in faults(REDIS_URL=f"redis://{nowhere}")
    assert "NEXTSPAN_DATA_DIR" in faults(NEXTSPAN_DATA_DIR=tmp_path / "file")
    assert "NEXTSPAN_ENCODER" in faults(NEXTSPAN_TAGGER="dense", NEXTSPAN_ENCODER=tmp_path)


@pytest.mark.alone
def test_a_legacy_token_that_is_turned_off_is_named(studio, faults):
    owner, both = Person(studio, studio.user, studio.password), {"api_tokens_enabled": True}
    owner.post("/api/jwt/settings", both | {"legacy_api_tokens_enabled": False})
    try:
        assert "legacy token" in faults()
    finally:
        owner.post("/api/jwt/settings", both | {"legacy_api_tokens_enabled": True})
