import pytest
import requests

from nextspan.labelstudio.api.backends import unfit_for_webhooks
from nextspan.labelstudio.api.client import LabelStudio, LabelStudioError

STUDIO = "http://127.0.0.1:1/studio"


def answering(monkeypatch, status):
    """A client whose requests are listed, and never sent."""
    asked = []

    def send(session, request, **_):
        asked.append(request.url)
        response = requests.Response()
        response.status_code, response.request, response.url = status, request, request.url
        response._content = b""
        return response

    monkeypatch.setattr(requests.Session, "send", send)
    return LabelStudio(STUDIO, "token", "https://labels.example.com"), asked


@pytest.mark.parametrize(
    ("address", "route"),
    [
        ("/data/upload/1/a.txt", "/data/upload/1/a.txt"),
        ("upload/1/a.txt", "/data/upload/1/a.txt"),
        ("/studio/storage-data/uploaded/?filepath=a", "/storage-data/uploaded/?filepath=a"),
        ("https://labels.example.com/data/local-files/?d=a", "/data/local-files/?d=a"),
        ("https://renamed.example.com/data/upload/1/a.txt", "/data/upload/1/a.txt"),
        ("s3://b/a.txt", "/projects/7/resolve/?fileuri=czM6Ly9iL2EudHh0"),
        ("https://other.example.com/data/local-files/?d=a", None),
        ("upload/../../api/users", None),
        ("data/a.txt", None),
    ],
)
def test_a_file_is_asked_of_label_studio_or_of_nobody(monkeypatch, address, route):
    client, asked = answering(monkeypatch, 404)
    assert client.file_text(7, address, 100) is None
    assert asked == ([STUDIO + route] if route else [])


def test_a_bad_gateway_has_a_remedy(monkeypatch):
    with pytest.raises(LabelStudioError, match="check that Label Studio is running"):
        answering(monkeypatch, 502)[0].project(1)


def test_a_host_without_a_dot_is_named_as_the_cause():
    assert "nextspan.internal" in unfit_for_webhooks("http://backend:9090")
    assert not any(
        map(unfit_for_webhooks, ("http://localhost:9090", "http://[::1]", "http://a.bc"))
    )
