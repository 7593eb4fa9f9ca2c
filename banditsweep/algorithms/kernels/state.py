"""What a part has learned, as named numbers and arrays, and the way back."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from banditsweep.algorithms.kernels.part import Part

State = dict[str, Any]  # by dotted name, such as "model.replay.arms". Saved files hold these names


class Misfit(ValueError):
    """A state is not that of this part."""


def state_of(part: Part) -> State:
    """A copy, on the host."""
    return {
        path: np.array(value.numpy(force=True) if hasattr(value, "numpy") else value)
        if hasattr(value, "shape") and not np.isscalar(value)
        else value
        for path, _, _, value in _leaves(part)
    }


def restore(part: Part, state: Mapping[str, Any]) -> None:
    """Put a state into a part that was built alike, and has room for it. Compiled code checks no bounds, so
    whatever does not fit is refused here.
    """
    for path, holder, name, value in _leaves(part):  # first, since they say how much of an array is in use
        if np.isscalar(value):
            saved = state.get(path)
            if not isinstance(saved, float if isinstance(value, float) else int) or (
                isinstance(saved, int) and not 0 <= saved < 2**62
            ):
                raise Misfit(path)
            setattr(holder, name, saved)
    leaves = list(_leaves(part))
    for path, _, _, value in leaves:
        if np.isscalar(value):
            continue
        saved = state.get(path)
        if not isinstance(saved, np.ndarray) or saved.shape != tuple(value.shape):
            raise Misfit(path)
        if not isinstance(value, np.ndarray):
            value.copy_(value.new_tensor(saved))
        elif saved.dtype != value.dtype or (saved.dtype.kind == "i" and (saved < 0).any()):
            raise Misfit(path)
        else:
            value[...] = saved
    if len(leaves) != len(state):
        raise Misfit(", ".join(state.keys() - {leaf[0] for leaf in leaves}))
    for inner in reversed(list(parts_of(part))):
        inner.on_restore()


def parts_of(part: Part) -> Iterator[Part]:
    """Itself, and then all that its state reaches."""
    yield part
    for value in part.kept_values().values():
        if isinstance(value, Part):
            yield from parts_of(value)


def _leaves(part: Part, prefix: str = "") -> Iterator[tuple[str, Part, str, Any]]:
    for name, value in part.kept_values().items():
        if isinstance(value, Part):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, part, name, value
