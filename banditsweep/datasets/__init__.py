"""Files and generators, turned into seeded streams of rounds."""
