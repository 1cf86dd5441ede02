"""The report's pictures, as data addresses that need no other file."""

import math
from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from nextspan.simulation.curves import Curves

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b3a8e", "#8a6d00")
_DASHES = ("-", "-.", ":", (0, (6, 1)))


def draw_curves(axes: Axes, curves: Sequence[Curves], unit: str) -> None:
    for number, curve in enumerate(curves):
        costs = np.geomspace(*curve.span(unit), 120)
        f1 = curve.f1_at(unit, costs)
        style = _style(number, curve.name)
        label = "RS (random)" if curve.name == "RS" else curve.name
        ends = {"marker": "o", "markersize": 4, "markevery": [-1]}
        axes.plot(costs, f1.mean(axis=0), color=style[0], ls=style[1], label=label, **ends)  # type: ignore[arg-type]
        axes.fill_between(costs, f1.min(axis=0), f1.max(axis=0), color=style[0], alpha=0.1, lw=0)
    axes.set(xscale="log", xlabel=f"{unit.capitalize()} labelled", ylabel="F1")
    low, high = axes.get_xlim()
    narrow = MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=4)
    axes.xaxis.set_major_locator(narrow if high < 20 * low else LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right", ncols=1 + len(curves) // 9)


def learning_curves(curves: Sequence[Curves], unit: str) -> str:
    figure = Figure((5.4, 3.9), layout="constrained")
    draw_curves(figure.subplots(), curves, unit)
    return _address(figure, "svg")


def whole_corpus(curves: Sequence[Curves], pool_tokens: int) -> str:
    """Plot the corpus's true F1 as a line, and the stated interval as a band, for each strategy."""
    columns = min(len(curves), 3)
    rows = math.ceil(len(curves) / columns)
    figure = Figure((5.4, 1.9 + 1.5 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for number, (curve, axes) in enumerate(zip(curves, panels, strict=False)):
        tokens = np.linspace(*curve.span("tokens"), 200)
        colour, dashes = _style(number, curve.name)
        true, low, high = (curve.corpus_at(tokens, name) for name in ("true", "low", "high"))
        axes.plot(100 * tokens / pool_tokens, true, color=colour, ls=dashes)
        axes.fill_between(100 * tokens / pool_tokens, low, high, color=colour, alpha=0.15, lw=0)
        axes.set_title(curve.name, color=colour, fontsize="medium")
        axes.tick_params(labelbottom=True)
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[len(curves) :]:
        axes.set_visible(False)
    figure.supxlabel("Share of the tokens labelled, %", fontsize="medium")
    figure.supylabel("F1 of the whole corpus", fontsize="medium")
    return _address(figure, "svg")


def _style(number: int, name: str) -> tuple[str, Any]:
    dashes, colour = divmod(number, len(_COLOURS))
    return ("#666666", "--") if name == "RS" else (_COLOURS[colour], _DASHES[dashes % 4])


def positive_map(picture: Sequence[Sequence[float]]) -> str:
    x, y, flagged, entity = np.array(picture).T
    figure = Figure((10, 4), layout="constrained")
    panels = (
        ("In the positive set", flagged, _COLOURS[0]),
        ("Truly in an entity", entity, _COLOURS[1]),
    )
    for axes, (title, marked, colour) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.scatter(x[marked == 0], y[marked == 0], s=5, color="#c8c8c8", lw=0)
        axes.scatter(x[marked > 0], y[marked > 0], s=5, color=colour, lw=0)
        axes.set_title(title, color=colour)
        axes.set(xticks=[], yticks=[])
    return _address(figure, "png")


def _address(figure: Figure, form: str) -> str:
    content = BytesIO()
    figure.savefig(content, format=form, dpi=130)
    kind = "svg+xml" if form == "svg" else form
    return f"data:image/{kind};base64,{b64encode(content.getvalue()).decode()}"
