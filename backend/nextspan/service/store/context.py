"""A project as one job or command works on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path

from nextspan.core import NextspanError, Predicted, Range, tags, wholes
from nextspan.encoders import Cache, open_cache
from nextspan.labelstudio import LabelStudio, client_for
from nextspan.labelstudio.api.client import timestamp
from nextspan.models import Tagger, TaggerSpec
from nextspan.models.facts.knowledge_base import KnowledgeBase, open_knowledge_base
from nextspan.service.store import aggregated_labels, llm_answers, outcomes, rulings, taggers
from nextspan.service.store.documents import Documents
from nextspan.service.store.folder import Project
from nextspan.service.store.project_data import ProjectData
from nextspan.service.store.records import ProjectRecord, RoundState
from nextspan.service.store.tasks import Task, TaskTable
from nextspan.settings import ProjectSettings, Settings
from nextspan.supervision.llm.answers import Answers, AsOfToday

_MOST_MARGINALS = 20_000_000  # tokens times tags, so that many labels narrow the pool's window
_TOKENS_KEPT = 4_000_000  # of the projects that were at work last
_tokenised: dict[Path, tuple[Documents, int]] = {}  # the project that was at work last, last


@dataclass
class Context:
    """A project with the server's settings. Its two records are read once, when first needed."""

    project: Project
    settings: Settings

    @cached_property
    def record(self) -> ProjectRecord:
        return ProjectRecord.of(self.project)

    @cached_property
    def state(self) -> RoundState:
        return RoundState.of(self.project)

    @property
    def client(self) -> LabelStudio:
        return client_for(self.settings)

    @property
    def table(self) -> TaskTable:
        return TaskTable.of(self.project)

    @cached_property
    def passages(self) -> "Context | None":
        """The passage project, if there is one. Only the holder of our round's lock changes it."""
        id = self.record.passage_project
        return Context(self.project.store.project(id), self.settings) if id else None

    @property
    def projects(self) -> list["Context"]:
        """This project, and then its passage project."""
        return [self, self.passages] if self.passages else [self]

    @property
    def revision(self) -> str:
        """A value that changes whenever a task or a passage does."""
        return " ".join(each.table.revision for each in self.projects)

    @cached_property
    def llm_answers(self) -> Answers:
        return llm_answers.current(self.project)

    def with_llm(
        self, predicted: Predicted, text: str, within: Range | None = None, *, late: bool = False
    ) -> Predicted:
        """Other models' predictions on a text or a range of it, and the LLM's answers there."""
        if not self.llm_answers.spent:
            return predicted
        answered = self.llm_answers.predicted(text, within, self._as_of_today, with_late=late)
        return {**predicted, **answered} if answered else predicted

    def predicted(self, task: Task, *, late: bool = False) -> Predicted:
        """What other models say of a task or a passage, the LLM too."""
        if self.llm_answers.spent and (item := task.source):
            return self.with_llm(task.predicted, self._tasks[item.task].text, item[1:], late=late)
        return self.with_llm(task.predicted, task.text, late=late)

    # These two are needed for each task of a pool, and are too slow to look up each time.
    @cached_property
    def _tasks(self) -> Mapping[int, Task]:
        return self.table.tasks

    @cached_property
    def _as_of_today(self) -> AsOfToday:
        config, history = self.record.config, self.record.history

        @cache
        def names_of(version: int) -> tuple[Callable[[str], str], set[str]]:
            return config.as_of_version(version).current_name, history.later_labels(config, version)

        return names_of

    def last_read(self) -> str:
        """The time of the newest annotation that we have, or of our last look for one."""
        tasks = (task for context in self.projects for task in context.table.tasks.values())
        times = [annotation.updated for task in tasks for annotation in task.annotations]
        if looked := self.project.db.read("sync").get("since"):
            times.append(timestamp(datetime.fromisoformat(looked)))
        return max(times, default="")

    def method(self) -> ProjectSettings:
        """The project's settings with its term list, each term under its label's name of today."""
        settings, config = self.record.settings, self.record.config
        uploaded = self.project.db.read("terms")
        if uploaded.get("terms"):
            config = config.as_of_version(uploaded.get("config", 0))
        terms: dict[str, list[str]] = {}
        for label, listed in (uploaded.get("terms") or settings.terms).items():
            terms.setdefault(config.current_name(label), []).extend(listed)
        return settings.model_copy(update={"terms": terms})

    def knowledge_base(self) -> KnowledgeBase | None:
        """The project's vocabulary of concepts, if it was given one."""
        name = self.project.db.read("terms").get("concepts")
        folder = self.project.concepts / name if name else None
        return open_knowledge_base(folder) if folder and folder.exists() else None

    def best_tagger(self) -> Tagger | None:
        """Load the newest tagger, or after a collapse the last sound one."""
        sound = [self.state.sound.get("model", "")] * self.state.collapsed
        return taggers.newest(self.project, [*self.state.models, *sound])

    def cache(self, spec: TaggerSpec | None = None) -> Cache | None:
        """Open the embedding cache of a tagger, or of the settings, and report any damage in it."""
        encoding = (spec or self.record.settings.spec).encoding
        cache = open_cache(self.settings.cache_dir, encoding) if encoding else None
        if cache and cache.damaged:
            cache.damaged, said = 0, "A file in the cache was damaged. Its texts are encoded again."
            outcomes.note_repair(self.project, said)
        return cache

    def load_data(self, *, with_pool: bool = True) -> ProjectData:
        project, record = self.project, self.record
        for each in (each for each in self.projects if each.table.is_incomplete):
            raise NextspanError(
                f"{each.project.db.path} was damaged, and some of its tasks are not fetched again "
                "yet. That needs LABEL_STUDIO_URL, and the project in Label Studio."
            )
        last, _ = _tokenised.pop(project.folder, (None, 0))
        documents = Documents(record.settings.spec.segmenter, last)
        most = _MOST_MARGINALS // tags.count(len(record.config.labels))
        tokens = min(self.settings.pool_tokens, most) * with_pool
        tasks, served = self.table.tasks, self.passages.table.tasks if self.passages else None
        data = ProjectData.of(
            tasks,
            record,
            tokens=tokens,
            documents=documents,
            served=served,
            settled=rulings.settled(project),
            knowledge_base=self.knowledge_base(),
            predicted=self.predicted,
        )
        documents.before = {}
        while sum(tokens for _, tokens in _tokenised.values()) > _TOKENS_KEPT:
            del _tokenised[next(iter(_tokenised))]
        _tokenised[project.folder] = documents, sum(map(len, wholes(documents.values())))
        if not data.is_team:
            return data
        return data.with_aggregated(aggregated_labels.current(project, data.given))
