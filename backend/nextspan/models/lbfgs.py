"""L-BFGS in single precision.

SciPy's L-BFGS-B works in double precision and handles bounds, so with a hundred thousand weights
its own step costs more than the CRF's gradient.
"""

from collections import deque
from collections.abc import Callable

from nextspan.core import Array

_MEMORY = 8
_PATIENCE = 5  # iterations over which progress is judged


def minimise(
    objective: Callable[[Array], tuple[float, Array]],
    point: Array,
    scale: Array,
    *,
    iterations: int,
    tolerance: float,
) -> Array:
    """Descend from `point` until the loss falls by less than the share `tolerance`.

    `scale` is a guess at one over the curvature along each axis. It sets the pace, not the result.
    """
    loss, gradient = objective(point)
    losses = [loss]
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    for _ in range(iterations):
        if float(gradient @ gradient) < 1e-12:
            break
        step = _direction(loss, gradient, scale, history)
        for _ in range(20):
            moved = point + step
            new_loss, new_gradient = objective(moved)
            if new_loss <= loss + 1e-4 * float(step @ gradient):
                break
            step *= 0.4
        else:
            break
        change = new_gradient - gradient
        curvature = float(step @ change)
        if curvature > 1e-10:
            history.append((step, change, curvature))
        point = moved
        loss = new_loss
        gradient = new_gradient
        losses.append(loss)
        if len(losses) > _PATIENCE and losses[-1 - _PATIENCE] - loss < tolerance * loss:
            break
    return point


def _direction(
    loss: float, gradient: Array, scale: Array, history: deque[tuple[Array, Array, float]]
) -> Array:
    direction = -gradient
    if not history:
        direction *= scale
        return direction * (loss / -float(direction @ gradient))  # to where its tangent meets zero
    weights = []
    for step, change, curvature in reversed(history):
        weights.append(float(step @ direction) / curvature)
        direction -= weights[-1] * change
    _, change, curvature = history[-1]
    direction *= scale * (curvature / float(change @ (scale * change)))
    for (step, change, curvature), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - float(change @ direction) / curvature) * step
    return direction
