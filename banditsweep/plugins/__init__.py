"""The user's own code: found by name, hashed by syntax tree, and carried to workers as source."""

from banditsweep.plugins.importing import explain
from banditsweep.plugins.plugin import Plugin
from banditsweep.plugins.signature import settings_of

__all__ = ["Plugin", "explain", "settings_of"]
