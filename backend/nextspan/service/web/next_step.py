"""What the lead should do now. Only this function gives advice, so none can contradict it."""

from typing import NamedTuple

from nextspan.core import Json
from nextspan.evaluation.advice import Advice
from nextspan.service.round.notices import PASSAGES_SAVE
from nextspan.service.store import Review
from nextspan.service.store.review import CorpusFigures

DRAWS = 20  # random tasks that the page offers at a time


class Situation(NamedTuple):
    status: Json
    review: Review
    target: float | None
    to_review: int  # open items of the review list
    is_collapsed: bool = False
    could_use_passages: bool = False
    can_draw: bool = False  # whether random tasks may be asked for, and none waits
    is_order_ignored: bool = False  # whether the latest submits did not follow the queue
    to_read: int = 0  # the audit's items that wait
    to_settle: int = 0  # its open differences, from people's labels and from the tagger's
    is_behind_an_audit: bool = False  # whether the review lacks some readings or rulings
    target_recall: float | None = None

    @property
    def has_target(self) -> bool:
        return bool(self.target or self.target_recall)

    @property
    def serves_passages(self) -> bool:
        return bool(self.status["passages"] and self.status["passages"]["served"])

    @property
    def unit(self) -> str:
        """What people are served, in a word."""
        return "passage" if self.serves_passages else "task"

    @property
    def corpus(self) -> CorpusFigures:
        return self.review.corpus or CorpusFigures()

    @property
    def is_all_labelled(self) -> bool:
        return self.corpus.f1 is not None and not self.corpus.unlabelled and not self.corpus.partial

    @property
    def is_all_served(self) -> bool:
        """Whether Label Studio has nothing left to serve, though some tasks were skipped."""
        return self.corpus.waiting == 0 and not self.corpus.partial

    @property
    def has_unasked_relations(self) -> bool:
        """Whether relations between passages keep that layer from the target, or from any."""
        return any(layer.between_passages and not layer.reached for layer in self.review.layers)

    @property
    def draws(self) -> int:
        return DRAWS if self.corpus.waiting is None else min(DRAWS, self.corpus.waiting)

    @property
    def advice(self) -> Advice:
        """The review's advice, if that was worked out for today's targets."""
        is_current = self.corpus.target == self.target and self._is_of_the_recall
        is_current &= self.corpus.labels_without_examples == self.labels_without_examples
        return (is_current and self.review.advice) or Advice()

    @property
    def labels_without_examples(self) -> list[str]:
        return list(self.status["labels_without_examples"])

    @property
    def is_recall_reached(self) -> bool:
        is_known = self._is_of_the_recall and not self.labels_without_examples
        return is_known and self.corpus.is_recall_reached

    @property
    def aims_at_recall(self) -> bool:
        """Whether the advice is for a target recall, which comes before the F1."""
        return bool(self.target_recall) and not self.is_recall_reached

    @property
    def _is_of_the_recall(self) -> bool:
        return self.corpus.target_recall == self.target_recall

    @property
    def is_reached(self) -> bool:
        return self.advice.action == "stop"

    @property
    def is_target_beyond_people(self) -> bool:
        """Whether labelling everything once would very likely fall short of the target."""
        if_all = self.corpus.if_all_were_labelled
        return bool(self.target and if_all and if_all["high"] < self.target)

    @property
    def short_layers(self) -> list[str]:
        layers = self.status["layers"] if self.target else ()
        return [layer["name"] for layer in layers if not layer["reached"]]


class Step(NamedTuple):
    title: str
    text: str
    # "label", "draws", "passages", "import", "audit", "reread" or "read"; or else a view's name.
    action: str = ""


def next_step(now: Situation) -> Step:
    return _to_mend(now) or _to_finish_an_audit(now) or _to_finish(now) or _to_label(now)


def _to_mend(now: Situation) -> Step | None:
    status = now.status
    if status["state"] == "failed":
        more = "The last queue stays in place, and nextspan keeps trying."
        return Step("Mend this fault", f"{status['error']} {more}")
    if status["error"]:
        is_paused = status["error"].startswith("Paused")
        return Step("Resume when you are ready" if is_paused else "Mind the order", status["error"])
    if not status["round"] or (not status["tasks"] and status["state"] == "working"):
        return Step("Wait a moment", "nextspan is reading the project.")
    if not status["tasks"]:
        text = "The project had no task when nextspan last looked."
        return Step("Import your texts", text, "import")
    if now.review.held:
        text = "Some annotations have a label that the config no longer has. They are not learned."
        return Step("Say what became of a label", text, "setup")
    if now.is_collapsed:
        text = "The tagger got far worse after them. The warning below says more."
        return Step("Check the newest annotations", text, "people")
    return None


def _to_finish_an_audit(now: Situation) -> Step | None:
    if now.to_read and not now.is_reached:
        text = (
            'In the audit project, press "Label All Tasks" and mark every span. None is pre-filled.'
        )
        return Step(f"Read the audit's {_count(now.to_read, now.unit)}", text, "read")
    if now.to_settle:
        text = "Until you say which reading is right, the range allows for either."
        return Step(f"Settle {_count(now.to_settle, 'difference')}", text, "review")
    if now.is_behind_an_audit:
        return Step("Wait a moment", "nextspan is working out what the audit shows.")
    return None


def _to_finish(now: Situation) -> Step | None:
    if now.is_all_labelled and now.has_unasked_relations:
        text = (
            "Every span is labelled. But nobody was shown two spans in different passages, so "
            "relations between those are the tagger's, and some may be missing. To make sure, "
            "draw them in the documents, and then mark those as read whole under Set-up."
        )
        return Step("Check the relations between passages", text, "setup")
    if now.is_reached and not now.short_layers:
        why = "The target is reached."
    elif now.has_target and (step := _to_audit(now)):
        return step
    elif now.is_all_labelled:
        why = f"Every {now.unit} is labelled."
    elif now.is_all_served and now.corpus.unlabelled:
        rest = _count(now.corpus.unlabelled, now.unit)
        why = f"No task is left to serve. The tagger labels the {rest} that people passed over."
    elif not now.has_target and now.corpus.is_as_good_as_people:
        why = "The tagger's part is as good as people's, so more labelling would not help."
    else:
        return None
    if now.to_review:
        text = f"{why} These tasks may still have an error."
        return Step(f"Review {_count(now.to_review, 'task')}, then download", text, "review")
    what = "redacted texts" if now.target_recall else "corpus"
    return Step(f"Download the {what}", f"{why} You can stop labelling.", "downloads")


def _to_audit(now: Situation) -> Step | None:
    advice = now.advice
    items = _count(advice.items, now.unit)
    work = f"{items} without pre-fills, about {in_words(advice.seconds)}"
    if advice.action == "first_audit":
        text = "People tend to keep wrong pre-fills. If that happens here, it is cheap to mend now."
        return Step(f"Check the labels early: read {work}", text, "audit")
    if advice.action == "audit" and advice.remaining == 0:
        text = "The target is probably reached, unless people's labels have errors. An audit tells."
        return Step(f"Confirm it: read {work}", text, "audit")
    if advice.action == "audit":
        text = (
            "How far the target is now depends on people's errors, and only an audit shows those."
        )
        return Step(f"Check the labels: read {work}", text, "audit")
    if advice.action == "reread":
        text = (
            "The audit found errors in people's labels, and these are the likeliest to have more. "
            "Reading them again gains more in a minute than new labels do."
        )
        return Step(f"Mend the labels: read {work}", text, "reread")
    return None


def _to_label(now: Situation) -> Step:
    unit = now.unit
    if now.is_order_ignored:
        text = (
            f"The latest {unit}s were not labelled in nextspan's order, so they teach less, and "
            'none was drawn at random. Open the project\'s table, and press "Label All Tasks". '
            'A bookmark, a click on a row and "Label Tasks As Displayed" follow the table instead.'
        )
        return Step("Label in nextspan's order", text, "label")
    if now.could_use_passages:
        return Step("Label passages, as these tasks are long", PASSAGES_SAVE, "passages")
    if not now.status["labelled"]:
        text = 'In Label Studio, press "Label All Tasks". Only that button follows our order.'
        return Step("Start labelling", text, "label")
    if now.corpus.f1 is None:
        return Step("Keep labelling", 'Press "Label All Tasks" in Label Studio.', "label")
    if now.labels_without_examples and now.has_target:
        text = (
            f"No target is reached until each label has one. Keep labelling, give a phrase that "
            f"such a {unit} might have, or take a label that your texts lack out of the config."
        )
        return Step("Find an example of each label", text, "label")
    if now.aims_at_recall:
        return Step("Keep labelling", f"The {unit}s likeliest to hide a span come first.", "label")
    if not now.target:
        text = (
            "This page then says how much is left. F1 95 is about one error in ten spans, and 98 "
            "one in twenty-five."
        )
        return _to_audit(now) or Step("Set a target above", text)
    if now.is_reached:
        layers = ", ".join(now.short_layers)
        return Step(
            "Keep labelling", f"The target is not known to be reached for {layers}.", "label"
        )
    if now.corpus.is_audited and now.corpus.f1 >= now.target and now.can_draw:
        text = (
            "The corpus is probably at the target, but that is not sure yet. Tasks that are drawn "
            "at random and labelled without help narrow the tagger's range."
        )
        return Step(f"Have random {unit}s labelled", text, "draws")
    return Step("Keep labelling", f"The {unit}s that teach the tagger most come first.", "label")


def in_words(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} hours"
    return _count(max(round(seconds / 60), 1), "minute")


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
