"""Generated parts of a docs page, each between `<!-- name -->` and `<!-- end -->`."""


def filled(page, parts):
    """The page's text with these parts replaced."""
    text = page.read_text()
    for name, content in parts.items():
        before, marker, rest = text.partition(f"<!-- {name} -->\n")
        if not marker:
            raise ValueError(f"{page} has no part {name!r}")
        text = f"{before}{marker}{content}\n{rest[rest.index('<!-- end -->') :]}"
    return text
