"""A project as it is exported: its newest labels, and a tagger for today's config."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextspan import learning
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.model.tagger import Tagger
from nextspan.review.completion import Completion, complete
from nextspan.review.folds import Folds
from nextspan.service.jobs import refine
from nextspan.service.jobs.outlook import described, outlook
from nextspan.service.jobs.sync import catch_up
from nextspan.service.project import models, termlist
from nextspan.service.project.folder import Project
from nextspan.service.project.material import Material, Ready, cache_of, material_of
from nextspan.service.project.sample import Sample
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.spans import Span


@dataclass(frozen=True)
class Snapshot:
    project: Project
    settings: Settings
    link: Link
    progress: Progress
    material: Material

    @classmethod
    def of(cls, project: Project, settings: Settings) -> "Snapshot":
        """Take a snapshot, first fetching Label Studio's changes if its address is set."""
        link = catch_up(project, settings) if settings.label_studio_url else Link.of(project)
        with project.locked("refine", wait=-1):
            refine.run(project, settings, patient=True)
        material = material_of(project, link, settings)
        return cls(project, settings, link, Progress.of(project), material)

    @property
    def is_trained_anew(self) -> bool:
        """Whether the labels of the config have changed since the last round."""
        return self.progress.scheme != self.link.scheme

    @cached_property
    def tagger(self) -> Tagger:
        if not self.is_trained_anew:
            tagger = models.best(self.project, self.progress)
        else:
            method = self._folds.method.model_copy(update={"strategy": "RS"})
            tagger = learning.run_round(self._ready.lesson, method, seed=0, batch=1).tagger
        if not tagger:
            raise NextspanError(f"Project {self.project.id} has no tagger. Label a task first.")
        return tagger

    @cached_property
    def filled(self) -> dict[int, list[Span]]:
        """By task that is labelled in part, the tagger's spans on the rest."""
        found = self._completion.filled.items()
        return {self._ready.ids[place]: [*each.spans] for place, each in found}

    def figures(self) -> Json:
        """The whole corpus's F1, which the last review may not have for these labels."""
        ranked, ready = {*Sample.of(self.project).ranked}, self._ready
        unchosen = [n for n in ready.lesson.labelled.tolist() if ready.ids[n] not in ranked]
        opinions = self._folds.opinions(np.array(unchosen, np.int64))
        found = outlook(self.project, self.link, self.material, ready, self.tagger, opinions)
        return described(found, self._completion, self.material, None)

    @property
    def _is_partial(self) -> bool:
        return any(each.is_partial for each in self.material.exported.values())

    @cached_property
    def _ready(self) -> Ready:
        cache = cache_of(self.project, self.settings, self.link.settings.recipe.encoding)
        if cache and (self.is_trained_anew or self._is_partial):
            cache.fill(each.document for each in self.material.labelled.values())
        return self.material.ready(cache)

    @cached_property
    def _folds(self) -> Folds:
        return Folds(self._ready.lesson, termlist.method_of(self.project, self.link))

    @cached_property
    def _completion(self) -> Completion:
        if not self._is_partial:
            return Completion({}, [])
        ids, places = self._ready.ids, self._ready.lesson.labelled.tolist()
        return complete(self._folds, {n: self.material.exported[ids[n]] for n in places})
