"""The user's own code: found by name, hashed by syntax tree, and carried to workers as source."""

from banditsweep.plugins.importing import explain
from banditsweep.plugins.plugin import Plugin
from banditsweep.plugins.reads import Reads
from banditsweep.plugins.signature import settings_of, signature_of

__all__ = ["Plugin", "Reads", "explain", "settings_of", "signature_of"]
