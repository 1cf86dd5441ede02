"""What the shell and the machine around nextspan must not change."""

import os
import subprocess
from pathlib import Path

import pytest
import torch
import yaml

from nextspan.core import NextspanError
from nextspan.demo import studio
from nextspan.demo.__main__ import connect_sample
from nextspan.demo.run import has_started
from nextspan.encoders.transformer import fastest
from nextspan.labelstudio.api.client import LabelStudio
from nextspan.settings import Settings
from nextspan.supervision.llm.client import LLM
from tests.support.backend import nextspan_process, python
from tests.support.llm import KEY, StandInLLM
from tests.support.standin import Served

ROOT = Path(__file__).parents[1]


@pytest.fixture
def proxy(monkeypatch):
    with StandInLLM({}) as running:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, running.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield running


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_proxy_sees_no_request_for_this_machine(proxy, host):
    with StandInLLM({}) as server:
        url = f"http://{host}:{server.server_port}"
        LLM(f"{url}/v1", "m", "v", KEY).complete([{"role": "user", "content": "Hi."}], {})
        server.fault = lambda _: (200, {"state": "paused", "round": 0, "passages": None})
        LabelStudio(url, "token").get("/api/projects/")
        assert studio.is_up(url) and has_started(f"{url}/api/projects/1")
    assert len(server.requests) == 4 and not proxy.requests


def test_another_host_is_still_reached_through_the_proxy(proxy):
    proxy.fault = lambda _: (200, {})
    LabelStudio("http://studio.invalid", "token").get("/api/projects/")
    assert [each["path"] for each in proxy.requests] == ["http://studio.invalid/api/projects/"]


def test_the_demos_label_studio_gets_none_of_the_users_own_settings(tmp_path, monkeypatch, proxy):
    for name in ("DJANGO_DB", "HEARTEX_POSTGRE_HOST", "LABEL_STUDIO_DATABASE_NAME", "STORAGE_TYPE"):
        monkeypatch.setenv(name, "the-users-own")
    (program := tmp_path / "label-studio").write_text(f"#!/bin/sh\nenv > {tmp_path}/env\n")
    program.chmod(0o700)
    with pytest.raises(NextspanError), studio.label_studio(program, tmp_path, studio.free_port()):
        pass
    variables = (tmp_path / "env").read_text()
    assert "the-users-own" not in variables and "no_proxy=127.0.0.1,localhost" in variables


@pytest.mark.slow
@pytest.mark.parametrize(
    ("token", "cause"), [("eyJhbGci.eyJ0b2", "only a part"), ("eyJh.eyJ0.cut", "refused the token")]
)
def test_serve_does_not_start_with_a_token_that_was_cut_short(tmp_path, token, cause):
    with StandInLLM({}) as server:
        server.fault = lambda _: (401, "Token is invalid")
        settings = {"LABEL_STUDIO_URL": server.url, "LABEL_STUDIO_API_KEY": token}
        done = nextspan_process(
            "serve", "--port", studio.free_port(), NEXTSPAN_DATA_DIR=tmp_path, **settings
        )
    assert done.returncode == 1 and cause in done.stderr


def test_a_gpu_that_torch_cannot_compute_on_gives_way_to_the_processor(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert fastest()[0].type == "cpu" and "no kernel image" in caplog.text


def test_a_read_only_install_with_no_home_finds_a_folder_for_compiled_code():
    program = (
        "import os; os.access = lambda *_: False; del os.environ['NUMBA_CACHE_DIR']\n"
        "import nextspan, numba; print(os.path.isdir(numba.config.CACHE_DIR))"
    )
    assert python("-c", program, XDG_CACHE_HOME="/dev/null/cache").stdout == "True\n"


def test_in_a_container_an_exported_localhost_means_the_host(tmp_path):
    for name in ("token", "backend"):
        (tmp_path / name).write_text("secret")
    given = {
        "LABEL_STUDIO_URL": "http://localhost:8080",
        "NEXTSPAN_LLM_URL": "http://localhost.x/v1",
    }
    command = ["sh", ROOT / "docker/with-keys.sh", "nextspan", "printenv", *given]
    done = subprocess.run(command, env=os.environ | given | {"KEYS": tmp_path}, capture_output=True)
    assert done.stdout.split() == [b"http://host.docker.internal:8080", b"http://localhost.x/v1"]


def test_composes_own_stack_takes_no_address_or_token_from_the_shell():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for name in ("backend", "worker", "sample"):
        variables = services[name]["environment"]
        assert variables["LABEL_STUDIO_URL"] == "http://label-studio:8080"
        assert "LABEL_STUDIO_API_KEY" not in variables
    assert "LABEL_STUDIO_API_KEY" in services["worker-only"]["environment"]


def test_compose_gives_no_sample_to_a_label_studio_that_has_projects(tmp_path, monkeypatch):
    served = Served(tmp_path)
    monkeypatch.setattr(Settings, "from_environment", lambda: served.settings)
    connect_sample("http://nextspan.internal:9090")
    assert [*served.studio.projects] == [1]
