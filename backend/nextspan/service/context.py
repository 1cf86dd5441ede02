"""A project as one job or command works on it."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path

from nextspan.core import NextspanError, Predicted, tags, wholes
from nextspan.encoders import Cache, open_cache
from nextspan.models import Tagger, TaggerSpec
from nextspan.models.facts.knowledge_base import KnowledgeBase, open_knowledge_base
from nextspan.service.data import ProjectData
from nextspan.service.data.documents import Documents
from nextspan.service.serving import Serving, serving_of
from nextspan.service.store import (
    Mirror,
    RoundState,
    Task,
    aggregated_labels,
    llm_answers,
    outcomes,
    taggers,
)
from nextspan.service.store.records import Sources
from nextspan.supervision.llm.answers import Answers, AsOfToday

# A round ranks at most so many tokens times tags, so many labels mean a smaller window.
_MOST_MARGINALS = 20_000_000
# A process keeps so many tokens of its recently used projects in memory.
_TOKENS_KEPT = 4_000_000
_tokenised: dict[Path, tuple[Documents, int]] = {}  # with their tokens; the latest project last


class Context(Mirror):
    """A user's project with its way of serving, its last round, and its other sources of labels."""

    @cached_property
    def state(self) -> RoundState:
        return RoundState.of(self.project)

    @cached_property
    def serving(self) -> Serving:
        return serving_of(self)

    @property
    def revision(self) -> str:
        """A value that changes whenever a task does, in any of the projects."""
        return " ".join(mirror.table.revision for mirror in self.serving.mirrors)

    @cached_property
    def llm_answers(self) -> Answers:
        return llm_answers.current(self.project)

    def document_of(self, task: Task) -> Task:
        """The user's task in which an item lies. A copy whose words are gone stands alone."""
        return self._tasks.get(task.item.document, task) if task.copy_of else task

    def predicted(self, task: Task, *, late: bool = False) -> Predicted:
        """What other models say of an item: those whose predictions we read, and the LLM."""
        if not self.llm_answers.spent:
            return task.predicted
        answered = self.llm_answers.predicted(
            self.document_of(task).text, task.item.offsets, self._as_of_today, with_late=late
        )
        return {**task.predicted, **answered}

    def knowledge_base(self) -> KnowledgeBase | None:
        """The project's vocabulary of concepts, if it was given one."""
        name = Sources.of(self.project).concepts
        folder = self.project.concepts / name if name else None
        return open_knowledge_base(folder) if folder and folder.exists() else None

    def best_tagger(self) -> Tagger | None:
        """Load the newest tagger, or after a collapse the last sound one."""
        names = list(self.state.models)
        if self.state.collapsed and self.state.sound:
            names.append(self.state.sound.model)
        return taggers.newest(self.project, names)

    def cache(self, spec: TaggerSpec | None = None) -> Cache | None:
        """Open the embedding cache of a tagger, or of the settings, and report any damage in it."""
        encoding = (spec or self.record.settings.spec).encoding
        cache = open_cache(self.settings.cache_dir, encoding) if encoding else None
        if cache and cache.damaged:
            cache.damaged = 0
            message = "A file in the cache was damaged. Its texts are encoded again."
            outcomes.note_repair(self.project, message)
        return cache

    def load_data(self, *, with_pool: bool = True) -> ProjectData:
        for mirror in self.serving.mirrors:
            if mirror.table.is_incomplete:
                raise NextspanError(
                    f"{mirror.project.db.path} was damaged, and some of its tasks are not fetched "
                    "again yet. That needs LABEL_STUDIO_URL, and the project in Label Studio."
                )
        record = self.record
        last, _ = _tokenised.pop(self.project.folder, (None, 0))
        documents = Documents(record.settings.spec.segmenter, self.table.tasks, last)
        most = _MOST_MARGINALS // tags.count(len(record.config.labels))
        tokens = min(self.settings.pool_tokens, most) if with_pool else 0
        data = ProjectData.of(
            self.serving.items(documents, tokens),
            record,
            documents,
            knowledge_base=self.knowledge_base(),
            predicted=self.predicted,
        )
        _keep(self.project.folder, documents)
        if not data.is_team:
            return data
        return data.with_aggregated(aggregated_labels.current(self.project, data.given))

    # These two are needed for each item of a pool, and are too slow to look up each time.
    @cached_property
    def _tasks(self) -> Mapping[int, Task]:
        return self.table.tasks

    @cached_property
    def _as_of_today(self) -> AsOfToday:
        config = self.record.config
        history = self.record.history

        @cache
        def names_of(version: int) -> tuple[Callable[[str], str], set[str]]:
            return config.as_of_version(version).current_name, history.later_labels(config, version)

        return names_of


def _keep(folder: Path, documents: Documents) -> None:
    """Keep a project's tokenised texts for its next job, and drop those of the oldest projects."""
    documents.before = {}
    while sum(tokens for _, tokens in _tokenised.values()) > _TOKENS_KEPT:
        del _tokenised[next(iter(_tokenised))]
    _tokenised[folder] = documents, sum(map(len, wholes(documents.values())))
