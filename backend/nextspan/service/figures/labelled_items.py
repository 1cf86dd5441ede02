"""A project's labelled items as the estimate takes them, and the time that they took."""

from collections.abc import Mapping
from itertools import islice

from nextspan.active.costs import Costs, Timing, fit_costs
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.evaluation.labelled_items import LabelledItem
from nextspan.service.context import Context
from nextspan.service.data import ProjectData, draws
from nextspan.service.store import Rulings, Sample, held_out

_TIMED = 500  # the newest items, to which the costs are fitted


def labelled_items(
    context: Context, data: ProjectData, cross_validated: Mapping[int, HeldOutPrediction]
) -> dict[int, LabelledItem]:
    sample = Sample.of(context.project)
    dismissed = Rulings.of(context.project).dismissed
    from_an_audit = data.items.from_an_audit
    drawn = {*draws.unaided(sample, data), *from_an_audit}
    chosen = set(sample.ranked) - drawn
    # Cross-validation flatters the tagger on an item that we chose, so it cannot stand in there.
    predictions = {id: fold for id, fold in cross_validated.items() if id not in chosen}
    predictions |= held_out.current(context.project, context.record.config, data.exported)
    copies = {id: tasks[0].item.id for id, tasks in data.items.second_readings.items()}
    weights = sample.audit_weights(set(copies.values()), len(data.given))
    prefills = context.record.settings.allows.prefills

    def is_aided(id: int) -> bool:
        """An empty pre-fill leaves no trace in an annotation, and can be kept like any other."""
        annotations = data.answers.counted[id]
        was_served = id in chosen or any(a.shown is not None for a in annotations)
        return any(a.is_aided for a in annotations) or (prefills and was_served and id not in drawn)

    items = {}
    for id, example in data.before_audits.items():
        second = data.second_readings.get(id)
        items[id] = LabelledItem(
            example,
            is_aided=is_aided(id),
            is_drawn=id in drawn,
            held_out=predictions.get(id),
            cross_validated=cross_validated.get(id),
            is_from_an_audit=id in from_an_audit,
            is_settled=id in dismissed and dismissed[id] == data.given[id].answers_key,
            second=second if second and second.covers(example) else None,
            weight=weights.get(copies.get(id, 0), 0),
        )
    return items


def fitted_costs(data: ProjectData) -> Costs | None:
    """The project's own costs, once enough annotations have a time."""
    timings = []
    for id, example in islice(data.given.items(), _TIMED):
        for annotation in data.answers.counted[id]:
            if (annotation.seconds or 0) > 0 and not annotation.imported:
                drawn = max(len(annotation.labels.spans) - annotation.kept, 0)
                removed = max((annotation.shown or 0) - annotation.kept, 0)
                words = len(example.document)
                timings.append(
                    Timing(annotation.seconds or 0, words, annotation.kept, drawn + removed)
                )
    return fit_costs(timings)
