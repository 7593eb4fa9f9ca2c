"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message gives the place, the rule, the value and the way out; commands exit 2."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence naming the nearest valid word, or all of them if none is near."""
    by_lower = {choice.lower(): choice for choice in valid}
    if near := get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There is none to choose from."
