"""From a checked sweep file to variants, trials and their ids."""
