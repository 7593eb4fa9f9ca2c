"""The user's own code: found by name, hashed by syntax tree, and carried to workers as source."""

from banditsweep.plugins.importing import explain
from banditsweep.plugins.plugin import Plugin
from banditsweep.plugins.reads import Reads
from banditsweep.plugins.signature import arguments_of, settings_of

__all__ = ["Plugin", "Reads", "arguments_of", "explain", "settings_of"]
