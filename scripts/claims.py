"""A published claim as paired comparisons, and the verdict on it."""

from dataclasses import dataclass

from banditsweep.results.analysis.statistics import holm, paired


@dataclass(frozen=True)
class Comparison:
    """The claim is that `lower` is below `higher`. Each is a Series indexed by seed."""

    label: str
    lower: object
    higher: object

    @property
    def difference(self):
        return paired(dict(self.lower), dict(self.higher))

    def __str__(self):
        difference = self.difference
        digits = 0 if difference.half >= 10 else 1 if difference.half >= 1 else 2
        numbers = f"{difference.mean:+,.{digits}f} ± {difference.half:,.{digits}f}".replace("-", "−")
        return f"{self.label}: {numbers}"


def verdict(comparisons):
    """To hold, every comparison must favour the claim, which needs no correction. One that goes against it
    refutes it, which does: Holm's, over the claim's comparisons. Returns it with the counts for and against.
    """
    differences = [comparison.difference for comparison in comparisons]
    corrected = holm([difference.p for difference in differences])
    support = sum(difference.high < 0 for difference in differences)
    against = sum(each.mean > 0 and p < 0.05 for each, p in zip(differences, corrected, strict=True))
    word = "does not hold" if against else "holds" if support == len(differences) else "cannot be told"
    return word, support, against


def claims_table(claims):
    rows = []
    for claim, comparisons in claims.items():
        word, support, against = verdict(comparisons)
        ordered = sorted(comparisons, key=lambda each: each.difference.mean / (each.difference.half or 1e-12))
        counts = f"{support} / {len(comparisons) - support - against} / {against}"
        rows.append([claim, f"**{word}**", counts, ordered[0], ordered[-1] if len(ordered) > 1 else ""])
    return markdown(["Claim", "Verdict", "For / open / against", "Most in favour", "Least"], rows, "---")


def markdown(header, rows, align="--:"):
    lines = [header, ["---", *[align] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
