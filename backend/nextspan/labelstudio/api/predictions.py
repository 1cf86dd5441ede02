"""Reading and writing our predictions in Label Studio, with the index kept in step."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from nextspan.core import Json
from nextspan.labelstudio.api.client import LabelStudio, LabelStudioError, condition
from nextspan.labelstudio.api.prediction_index import (
    PredictionIndex,
    StoredPrediction,
    content_of,
    retired_version,
)
from nextspan.labelstudio.results.signature import signed


class Predictions:
    def __init__(
        self,
        client: LabelStudio,
        project: int,
        index: PredictionIndex,
        before_write: Callable[[], None] = lambda: None,
    ):
        self.client = client
        self.project = project
        self.index = index
        self._before_write = before_write

    def read(self, titles: Sequence[str]) -> Counter[str]:
        """Rebuild the index from Label Studio. Returns other models' rows, counted by version."""
        index = self.index
        tasks = self._tasks(titles)
        total = self.client.project(self.project)["total_predictions_number"]
        index.titles = list(titles)
        predictions = [prediction for listed in tasks.values() for prediction in listed]
        for task in tasks.keys() | {row.task for row in index.rows.values()}:
            index.observe(task, tasks.get(task, []))
        theirs = Counter(
            prediction["model_version"]
            for prediction in predictions
            if prediction["id"] not in index.rows
        )
        index.total = total
        index.shared = titles[-1] in theirs
        return theirs

    def create(self, task: int, version: str, score: float, result: list[Json], round: int) -> None:
        body = {"task": task, "model_version": version, "score": score, "result": result}
        self._before_write()
        id = self.client.call("POST", "/api/predictions/", body)["id"]
        self.index.put(id, StoredPrediction(task, version, score, content_of(result), round))

    def update(
        self, id: int, score: float, result: list[Json] | None = None, round: int = 0
    ) -> bool:
        """Change a prediction's score, and perhaps its result. Returns false if it was deleted."""
        row = self.index.rows[id]._replace(score=score)
        body: Json = {"task": row.task, "score": score}
        if result is not None:
            body["result"] = result
            row = row._replace(content=content_of(result), round=round)
        if updated := self._on_row("PATCH", id, body):
            self.index.put(id, row)
        else:
            self.index.drop(id)
        return updated

    def confirm(self, id: int, round: int) -> None:
        """Note that a row holds what this round's tagger gives."""
        self.index.put(id, self.index.rows[id]._replace(round=round))

    def import_all(self, version: str, rows: Sequence[Json]) -> None:
        self._before_write()
        body = [row | {"model_version": version} for row in rows]
        self.client.call("POST", f"/api/projects/{self.project}/import/predictions", body)
        # An import does not tell its rows' ids.
        unlabelled = condition("total_annotations", "equal", 0)
        for task, predictions in self._tasks([version], unlabelled).items():
            self.index.observe(task, predictions)

    def withdraw(
        self,
        titles: Sequence[str],
        finished: Collection[int],
        progress: Callable[[list[int]], Iterable[int]] = iter,
    ) -> Counter[str]:
        """Delete our rows of the `finished` tasks, and empty the others under another version.

        Submit fails if the prediction on screen is gone, and Label Studio does not tell which tasks
        are on someone's screen. Returns, by version, the rows that only share a name with ours.
        """
        theirs = self.read(titles)
        retired = retired_version(titles[-1])
        rows = self.index.rows
        may_be_open = [
            n for n in rows if rows[n].task not in finished and rows[n].version != retired
        ]
        for id in progress(may_be_open):
            row = StoredPrediction(rows[id].task, retired, signed(0.5), content_of([]))
            body = {"task": row.task, "score": row.score, "result": []}
            if self._on_row("PATCH", id, body | {"model_version": retired}):
                self.index.put(id, row)
        self.delete({row.version for row in self.index.rows.values()} - {retired}, theirs)
        return Counter({name: count for name, count in theirs.items() if name in titles})

    def delete(self, versions: Collection[str], shared: Collection[str] = ()) -> None:
        """Delete our rows of these versions. Another model has rows of the `shared` ones too."""
        whole = {*versions} - {*shared, "", None}
        for version in whole:
            path = f"/api/projects/{self.project}/model-versions/"
            self.client.call("DELETE", path, {"model_version": version})
        for id, row in list(self.index.rows.items()):
            if row.version in versions:
                if row.version not in whole:
                    self._on_row("DELETE", id)
                self.index.drop(id)

    def _tasks(self, titles: Sequence[str], *conditions: Json) -> dict[int, list[Json]]:
        named = condition("predictions_model_versions", "contains", list(titles))
        pages = self.client.task_pages(self.project, "id,predictions", named, *conditions)
        return {task["id"]: task["predictions"] for page in pages for task in page}

    def _on_row(self, method: str, id: int, body: Json | None = None) -> bool:
        self._before_write()
        try:
            self.client.call(method, f"/api/predictions/{id}/", body)
        except LabelStudioError as error:
            if error.status != 404:
                raise
            return False
        return True
