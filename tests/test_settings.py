import os

import pytest

from nextspan.errors import NextspanError
from nextspan.settings import Settings
from tests.support.backend import OURS


@pytest.fixture
def read(monkeypatch):
    def from_variables(**variables):
        for name in [name for name in os.environ if name.startswith(OURS)]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return Settings.from_environment()

    return from_variables


def test_settings_work_as_people_type_them(read):
    settings = read(
        LABEL_STUDIO_URL=" https://example.com/studio/ ",
        LABEL_STUDIO_API_KEY="secret\n",
        NEXTSPAN_STRATEGY=" DPte",
        nextspan_mode="Order",
        NEXTSPAN_TAGGER="",
        NEXTSPAN_TERMS='{"Drug": ["aspirin"]}',
    )
    assert settings.label_studio_url == "https://example.com/studio"
    assert (settings.strategy, settings.mode, settings.tagger) == ("dpTE", "order", "dense")
    assert settings.terms == {"Drug": ["aspirin"]} and "Did you mean drug" in settings.stray_terms(
        ["drug"]
    )
    assert settings.label_studio_api_key == "secret" and "secret" not in repr(settings)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"NEXTSPAN_STRATEGY": "covrage"}, "Did you mean coverage.*dpTE"),
        ({"NEXTSPAN_STRATGY": "RS"}, "Did you mean NEXTSPAN_STRATEGY"),
        ({"NEXTSPAN_AUDIT_SHARE": "10"}, "NEXTSPAN_AUDIT_SHARE"),
        ({"NEXTSPAN_TERMS": '["aspirin"]'}, "NEXTSPAN_TERMS should list terms by label"),
        ({"LABEL_STUDIO_URL": "localhost:8080"}, "http://localhost:8080"),
        ({"BASIC_AUTH_USER": "a"}, "BASIC_AUTH_PASS"),
        ({"NEXTSPAN_STRATEGY": "tpTE", "NEXTSPAN_TAGGER": "lexical"}, "has no encoder"),
    ],
)
def test_a_wrong_setting_is_named(read, variables, message):
    with pytest.raises(NextspanError, match=message):
        read(**variables)


def test_a_project_overrides_only_what_it_may():
    settings = Settings(strategy="RS", allowed_encoders="a/b, c/d")
    assert settings.for_project('{"encoder": "c/d"}').encoder == "c/d"
    assert settings.for_project({"Mode": "observe", "strategy": ""}).strategy == "RS"
    for params, message in [
        ({"encoder": "/etc"}, "NEXTSPAN_ALLOWED_ENCODERS"),
        ({"label_studio_url": "http://example.com"}, "Unknown name"),
        ({"stratgy": "RS"}, "Did you mean strategy"),
        ("{", "extra params are wrong"),
    ]:
        with pytest.raises(NextspanError, match=message):
            settings.for_project(params)
