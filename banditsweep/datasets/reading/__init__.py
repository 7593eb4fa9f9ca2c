"""The user's files, read into columns. Arrow is slow to import, so a cached load leaves this alone."""
