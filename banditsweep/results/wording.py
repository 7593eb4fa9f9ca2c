"""How numbers, settings and lists are written, wherever they are shown."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

NONE = "–"


def value(setting: Any) -> str:
    """A setting's value in full, so that two values never look alike."""
    return setting if isinstance(setting, str) else json.dumps(setting, ensure_ascii=False)


def brief(setting: Any) -> str:
    """A setting's value where room is short."""
    return f"{setting:.3g}" if isinstance(setting, float) else value(setting)


def assignments(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value(setting)}" for name, setting in settings.items())


def decimals(numbers: Iterable[float]) -> int:
    """Enough places to give a column's typical number three digits."""
    sizes = sorted(abs(number) for number in numbers if math.isfinite(number) and number)
    return min(max(2 - math.floor(math.log10(sizes[(len(sizes) - 1) // 4])), 0), 12) if sizes else 0


def number(amount: float, places: int | None = None, signed: bool = False) -> str:
    if not math.isfinite(amount):
        return NONE
    return f"{amount:{'+' if signed and amount else ''},.{decimals([amount]) if places is None else places}f}"


def interval(mean: float, half: float, places: int | None = None, signed: bool = False) -> str:
    """`mean ± half`, with more places where rounding would make the interval vanish."""
    places = decimals([mean]) if places is None else places
    if 0 < half < 0.5 * 10**-places:
        places = min(-math.floor(math.log10(half)), places + 3)
    return number(mean, places, signed) + (f" ± {number(half, places)}" if math.isfinite(half) else "")


def p_value(p: float) -> str:
    return NONE if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(items: Sequence[str], most: int = 6, separator: str = ", ") -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + more


def seeds(numbers: Iterable[int]) -> str:
    """Such as "seeds 0–3, 7"."""
    runs: list[list[int]] = []
    ordered = sorted(numbers)
    for seed in ordered:
        if runs and seed == runs[-1][1] + 1:
            runs[-1][1] = seed
        else:
            runs.append([seed, seed])
    spans = [str(first) if first == last else f"{first}–{last}" for first, last in runs]
    return f"seed{'' if len(ordered) == 1 else 's'} {', '.join(spans)}"
