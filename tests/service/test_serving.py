"""`nextspan serve` as a process, with no Label Studio behind it."""

from types import SimpleNamespace

import requests

from nextspan.demo.studio import free_port
from tests.support.backend import Backend
from tests.support.waiting import until

NOWHERE = SimpleNamespace(url=f"http://127.0.0.1:{free_port()}", token="x")


def test_it_does_not_listen_beyond_loopback_without_a_password(tmp_path):
    backend = Backend(NOWHERE, tmp_path, NEXTSPAN_TAGGER="lexical")
    process = backend.spawn("serve", "--host", "0.0.0.0", "--port", str(backend.port))
    until(lambda: "BASIC_AUTH_USER" in backend.log)
    try:
        assert process.wait(30) == 1 and "Listening" not in backend.log
    finally:
        backend.stop()


def test_the_dashboards_buttons_work_behind_a_proxy(tmp_path):
    with Backend(NOWHERE, tmp_path, NEXTSPAN_TAGGER="lexical") as backend:
        backend.post("/fit", {"project": 1})
        for name in ("labels.example:8000", "labels.example"):
            headers = {"Origin": "http://labels.example:8000", "X-Forwarded-Host": name}
            answer = requests.post(f"{backend.url}/projects/1/corpus", json={}, headers=headers)
            assert "no tagger yet" in answer.json()["error"]
