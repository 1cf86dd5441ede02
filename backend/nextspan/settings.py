"""Settings and their defaults. The table in docs/settings.md is generated from these classes."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nextspan.core import Segmenter
from nextspan.core.languages import ENGLISH, languages_of
from nextspan.core.patterns import Term
from nextspan.errors import NextspanError, one_of, suggestion
from nextspan.models.learners import (
    DEFAULT_ENCODERS,
    LEARNERS,
    MULTILINGUAL_ENCODERS,
    PAPER_VECTORS,
    TaggerSpec,
)
from nextspan_strategies import STRATEGIES

log = logging.getLogger(__name__)

LIVE_AUDIT_SHARE = 0.1


class Mode(NamedTuple):
    """What a mode lets us do to a project, besides learning from it."""

    orders: bool
    prefills: bool

    @property
    def writes(self) -> bool:
        return self.orders or self.prefills

    @property
    def name(self) -> str:
        return next(name for name, mode in _MODES.items() if mode == self)


_MODES = {
    "full": Mode(orders=True, prefills=True),
    "order": Mode(orders=True, prefills=False),
    "prefill": Mode(orders=False, prefills=True),
    "observe": Mode(orders=False, prefills=False),
}
_TERMS = TypeAdapter(dict[str, list[Term]])
_EXTRA_PARAMS = "extra params"
_PREFIX = "NEXTSPAN_"
_UNPREFIXED = ("label_studio_", "redis_", "basic_auth_")
_CHOICES: dict[str, Collection[str]] = {
    "strategy": tuple(STRATEGIES),
    "tagger": LEARNERS,
    "positive_set": ("sampled", "full", "once", "tagger"),
    "paper_vectors": PAPER_VECTORS,
    "mode": tuple(_MODES),
}


class Method(BaseModel):
    """How a round learns and ranks, live or simulated."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    strategy: str = Field(default="coverage", description="One of `nextspan strategies`")
    tagger: str = Field(default="dense", description=", ".join(f"`{name}`" for name in LEARNERS))
    encoder: str | None = Field(
        default=None,
        description="A Hugging Face name or a folder. Unset: "
        + "; for `paper`, ".join(
            f"`{DEFAULT_ENCODERS[name]}` in English and else `{MULTILINGUAL_ENCODERS[name]}`"
            for name in ("dense", "paper")
        ),
    )
    languages: str | None = Field(
        default=None,
        description="The texts' [languages](languages.md), the commonest first, such as `de,en`. "
        "Unset: they are identified",
    )
    positive_set: str = Field(
        default="sampled",
        description="How likely entity tokens are found: `sampled`, `full`, `once` or `tagger`",
    )
    paper_vectors: str = Field(
        default="CL4", description="The `paper` tagger's vectors: `CL4`, `SL4` or `LL`"
    )
    similarity_filter: bool = Field(
        default=False, description="Put `hybrid`'s similarity filter after the strategy"
    )
    audit_share: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The share of served tasks drawn at random, to score the tagger. "
        f"Unset: {LIVE_AUDIT_SHARE}, and 0 in `simulate`",
    )
    terms: dict[str, list[Term]] = Field(
        default={},
        description='Terms by label, as JSON: `{"Drug": ["aspirin", {"regex": "[a-z]+mab"}]}`',
    )

    teachers: str = Field(
        default="all",
        description="Whose predictions to learn from: `all`, `none`, or model versions, "
        "separated by commas",
    )

    @field_validator("teachers", mode="before")
    @classmethod
    def _teachers(cls, value: object) -> object:
        return ",".join(map(str, value)) or "none" if isinstance(value, list) else value

    @field_validator("languages", mode="before")
    @classmethod
    def _languages(cls, value: object) -> str | None:
        if value is None:
            return None
        parts = value if isinstance(value, list) else str(value).split(",")
        codes = [re.split("[-_]", str(part).strip().lower())[0] for part in parts]  # pt-BR is pt
        if not codes or not all(re.fullmatch("[a-z]{2,3}", code) for code in codes):
            raise NextspanError(f"The languages should be codes, such as de,en, not {value!r}.")
        return ",".join(codes)

    @field_validator("terms", mode="before")
    @classmethod
    def _terms(cls, value: object, info: ValidationInfo) -> object:
        try:
            validate = _TERMS.validate_json if isinstance(value, str) else _TERMS.validate_python
            return validate(value)  # type: ignore[arg-type]
        except ValidationError as error:
            name = "NEXTSPAN_TERMS"
            example = '{"Drug": ["aspirin"]}'
            if info.context == _EXTRA_PARAMS:
                name = "They"
                example = f'{{"terms": {example}}}'
            raise NextspanError(
                f"{name} should list terms by label, such as {example} "
                f"({error.errors()[0]['msg']})."
            ) from None

    @field_validator(*_CHOICES, check_fields=False)
    @classmethod
    def _chosen(cls, value: str, info: ValidationInfo) -> str:
        name = str(info.field_name)
        return one_of(value, _CHOICES[name], what=name)

    @model_validator(mode="after")
    def _workable(self, info: ValidationInfo) -> Self:
        if self.clusters and self.spec.encoding is None:
            is_of_project = info.context == _EXTRA_PARAMS
            remedy = '"positive_set": "tagger"' if is_of_project else "NEXTSPAN_POSITIVE_SET=tagger"
            raise NextspanError(
                f"The strategy {self.strategy} clusters an encoder's vectors, and the tagger "
                f"{self.tagger} has no encoder. Set {remedy}, or choose another tagger."
            )
        return self

    @property
    def spec(self) -> TaggerSpec:
        codes = (self.languages or ENGLISH).split(",")
        english = {*codes} == {ENGLISH}
        encoding = LEARNERS[self.tagger].encoding(self.encoder, self.paper_vectors, english=english)
        return TaggerSpec(self.tagger, encoding, Segmenter(codes[0]))

    @property
    def stronger(self) -> Self | None:
        """These settings with the tagger to which theirs gives way, where that was found better."""
        learner = LEARNERS[self.tagger]
        if not learner.upgrades_to or self.spec.encoding != learner.encoding():
            return None
        return self.model_copy(update={"tagger": learner.upgrades_to})

    def for_texts(self, texts: Sequence[str]) -> Self:
        """These settings with the languages of some texts, unless the user has named them."""
        return self if self.languages else self.overridden(languages=languages_of(texts))

    @property
    def clusters(self) -> bool:
        """Whether the strategy needs UMAP and HDBSCAN."""
        return STRATEGIES[self.strategy].needs_positive_set and self.positive_set != "tagger"

    @property
    def named_teachers(self) -> list[str]:
        if self.teachers.lower() in ("all", "none"):
            return []
        return [name for name in map(str.strip, self.teachers.split(",")) if name]

    def learns_from(self, version: str) -> bool:
        named = map(str.lower, self.named_teachers)
        return self.teachers.lower() == "all" or version.strip().lower() in named

    def stray_teachers(self, versions: Collection[str]) -> str | None:
        """A warning, if a teacher is named that has no prediction."""
        known = {version.strip().lower() for version in versions}
        stray = next((name for name in self.named_teachers if name.lower() not in known), None)
        return stray and (
            f"No prediction has the model version {stray!r}, which is named as a teacher."
            f"{suggestion(stray, versions)}"
        )

    def stray_terms(self, labels: Sequence[str]) -> str | None:
        """A warning, if there are terms for something that is not a label."""
        stray = next((label for label in self.terms if label not in labels), None)
        return stray and (
            f"The terms for {stray!r} are not used, because that is not a label."
            f"{suggestion(stray, labels)}"
        )

    def overridden(self, **values: Any) -> Self:
        """A checked copy with other values. Empty ones change nothing."""
        return self._checked(self.model_dump() | _given(values))

    @classmethod
    def _checked(cls, values: Mapping[str, Any], source: str | None = None) -> Self:
        try:
            return cls.model_validate(values, context=source)
        except ValidationError as error:
            fault = error.errors()[0]
            field = str(fault["loc"][0])
            name = f'"{field}"' if source == _EXTRA_PARAMS else variable(field)
            raise NextspanError(f"{name}: {fault['msg']}, not {fault['input']!r}.") from None


class ProjectSettings(Method):
    """What a project may override in its model's extra params."""

    mode: str = Field(
        default="full",
        description="`full`; `order` or `prefill` to do only that; `observe` to only learn",
    )
    labels_tag: str | None = Field(
        default=None,
        description="The name of the one tag to learn. Unset: every tag that draws spans",
    )
    target_f1: float | None = Field(
        default=None,
        gt=1,
        le=100,
        description="The F1, such as 95, that the whole corpus should reach",
    )
    target_recall: float | None = Field(
        default=None,
        gt=1,
        lt=100,
        description="The share of true spans, such as 99, that must be [covered](redaction.md)",
    )
    llm_budget: int = Field(
        default=500,
        ge=0,
        description="The most texts that a project sends to [the LLM](llm.md). A project can only "
        "lower it",
    )

    @field_validator("target_f1", "target_recall", mode="before")
    @classmethod
    def _as_points(cls, value: object) -> object:
        """Read 0.95 and 95% as 95."""
        with contextlib.suppress(ValueError):
            number = float(str(value).removesuffix("%"))
            return round(100 * number, 6) if 0 < number <= 1 else number
        return value

    @property
    def allows(self) -> Mode:
        return _MODES[self.mode]

    @property
    def random_share(self) -> float:
        return LIVE_AUDIT_SHARE if self.audit_share is None else self.audit_share


class Settings(ProjectSettings):
    label_studio_url: str | None = Field(
        default=None, description="Label Studio's address, as nextspan reaches it. Required"
    )
    label_studio_public_url: str | None = Field(
        default=None,
        description="Its address in a browser, for the dashboard's links, if that is another",
    )
    label_studio_api_key: str | None = Field(
        default=None,
        repr=False,
        description="A personal or legacy token. Sent to that address and nowhere else. Required",
    )
    data_dir: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("nextspan"),
        description="Models, history and cache. Unset: the platform's user data folder",
    )
    redis_url: str | None = Field(
        default=None, repr=False, description="Send jobs to `nextspan worker` through this Redis"
    )
    basic_auth_user: str | None = Field(
        default=None, description="Protects every route but `/health`"
    )
    basic_auth_pass: str | None = Field(default=None, repr=False, description="Its password")
    llm_url: str | None = Field(
        default=None,
        repr=False,
        description="An OpenAI-compatible address, mostly ending in `/v1`. Unset: no LLM is called",
    )
    llm_model: str | None = Field(default=None, description="The model to ask there")
    llm_api_key: str | None = Field(
        default=None, repr=False, description="Its key. Sent to that address and nowhere else"
    )
    llm_seconds: float = Field(default=120, gt=0, description="How long its reply may take")
    allowed_hosts: str = Field(
        default="",
        description="With no password: further host names to answer to, separated by commas",
    )
    allowed_encoders: str = Field(
        default="", description="Further encoders that a project may choose, separated by commas"
    )
    cache_gb: float = Field(default=10, gt=0, description="The embedding cache's size limit")
    pool_tokens: int = Field(
        default=400_000, gt=0, description="The most unlabelled tokens that a round ranks"
    )
    max_task_characters: int = Field(
        default=1_000_000, gt=0, description="A longer task is neither tagged nor learned"
    )
    max_request_mb: float = Field(default=100, gt=0, description="A larger request is refused")
    poll_seconds: float = Field(
        default=30,
        gt=0,
        description="How often a quiet project is checked for lost events. Beyond five projects, "
        "they take turns",
    )

    @classmethod
    def from_environment(cls, **overrides: Any) -> Self:
        fields = {variable(name): name for name in cls.model_fields}
        values = {}
        for name, value in os.environ.items():
            if name.upper() in fields:
                values[fields[name.upper()]] = value
            elif name.upper().startswith(_PREFIX):
                _unknown_variable(name)
        return cls._checked(_given(values) | _given(overrides))

    @field_validator("label_studio_url", "label_studio_public_url")
    @classmethod
    def _address(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url and not _is_address(url):
            name = variable(str(info.field_name))
            raise NextspanError(f"{name} is {url!r}; it should look like http://localhost:8080.")
        return url and url.rstrip("/")

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if bool(self.basic_auth_user) != bool(self.basic_auth_pass):
            raise NextspanError("Set both BASIC_AUTH_USER and BASIC_AUTH_PASS, or neither.")
        return self

    @model_validator(mode="after")
    def _llm_is_named(self) -> Self:
        # No message quotes a value, since the key may have been put in the wrong variable.
        if self.llm_url and not _is_address(self.llm_url):
            raise NextspanError("NEXTSPAN_LLM_URL should look like http://localhost:11434/v1.")
        if self.llm_url and not self.llm_model:
            raise NextspanError(
                "NEXTSPAN_LLM_URL needs NEXTSPAN_LLM_MODEL, the model's name there."
            )
        if not re.fullmatch(r"[ -~]*", self.llm_api_key or ""):
            raise NextspanError(
                "NEXTSPAN_LLM_API_KEY has a character that no key has. Copy it anew."
            )
        return self

    @property
    def llm_version(self) -> str | None:
        """The model version under which the LLM is a teacher, if there is one."""
        return f"{self.llm_model} (LLM)" if self.llm_url else None

    @property
    def cache_dir(self) -> Path:
        return self.data_dir / "cache"

    @property
    def credentials(self) -> tuple[str, str] | None:
        user = self.basic_auth_user
        password = self.basic_auth_pass
        return (user, password) if user and password else None

    def for_project(self, extra_params: object) -> ProjectSettings:
        """Apply a model's extra params."""
        try:
            params = extra_params_in(extra_params)
            names = ProjectSettings.model_fields
            by_name = {one_of(name, names, what="name"): value for name, value in params.items()}
            values = self.model_dump(include=set(names)) | _given(by_name)
            chosen = ProjectSettings._checked(values, _EXTRA_PARAMS)
        except NextspanError as error:
            raise NextspanError(f"The model's extra params are wrong. {error}") from None
        listed = map(str.strip, self.allowed_encoders.split(","))
        usual = *DEFAULT_ENCODERS.values(), *MULTILINGUAL_ENCODERS.values()
        if chosen.encoder not in (None, self.encoder, *usual, *listed):
            raise NextspanError(
                f"The model's extra params ask for the encoder {chosen.encoder!r}. "
                "Add it to NEXTSPAN_ALLOWED_ENCODERS on the server, or remove it."
            )
        return chosen.model_copy(update={"llm_budget": min(chosen.llm_budget, self.llm_budget)})


def extra_params_in(stored: object) -> dict[str, Any]:
    """A model's extra params, which Label Studio keeps as JSON text or as an object."""
    try:
        params = json.loads(stored.strip() or "{}") if isinstance(stored, str) else stored or {}
    except json.JSONDecodeError as error:
        raise NextspanError(str(error)) from None
    if not isinstance(params, dict):
        raise NextspanError('They should be an object, such as {"strategy": "RS"}.')
    return params


def variable(field: str) -> str:
    """The environment variable that sets a field."""
    return field.upper() if field.startswith(_UNPREFIXED) else _PREFIX + field.upper()


def _is_address(url: str) -> bool:
    try:
        return urlsplit(url).scheme in ("http", "https") and bool(urlsplit(url).netloc)
    except ValueError:
        return False


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    stripped = {k: v.strip() if isinstance(v, str) else v for k, v in values.items()}
    return {name: value for name, value in stripped.items() if value not in (None, "")}


def _unknown_variable(name: str) -> None:
    # Only a near miss stops the start: Kubernetes, for one, sets NEXTSPAN_PORT by itself.
    near = suggestion(name[len(_PREFIX) :], Settings.model_fields, shown=variable)
    if near:
        raise NextspanError(f"{name} is not a setting.{near}")
    log.warning("%s is not a setting, and is ignored", name)
