"""Default searches, made to suit the settings that are given beside them."""

from itertools import product
from typing import Any

from banditsweep.sweeps.file.assignments import Assignments, Inherited, Searched
from banditsweep.sweeps.file.space import Choices, Dimension, read_dimension


def suited(
    assignments: Assignments,
    given: dict[str, Any],
    sampler: str,
    source: tuple[Assignments, dict[str, Any]] | None,
) -> Assignments:
    """The assignments of one variant, whose axes have the values `given`.

    A setting that these leave idle is not searched. One that they give another role has that role's space,
    and is searched afresh where `source`, the variant that it takes winners from, had the first.
    """
    tuned = {name: how for name, how in assignments.by_name.items() if isinstance(how, Searched | Inherited)}
    declared = {name: how for name, how in tuned.items() if how.declared}
    if not declared:
        return assignments
    cls, known = assignments.cls, _known(assignments, given)
    switches = {name: each.grid() for name, each in assignments.space.items() if not each.ordered}
    cases = [
        cls.search_under(known | dict(zip(switches, each, strict=True)))
        for each in product(*switches.values())
    ]
    usual, here = cls.default_search(), cls.search_under(known)
    there = cls.search_under(_known(*source)) if source and source[0].cls is cls else here
    leaders = {tie.of for tie in assignments.ties.values()}
    by_name = dict(assignments.by_name)
    for name, how in declared.items():
        spaces = [case[name] for case in cases if name in case]
        if isinstance(how, Inherited):
            if name not in here or here[name] == there.get(name):
                continue
        elif not spaces:
            if name not in leaders:
                del by_name[name]
            continue
        elif all(space == usual.get(name) for space in spaces):
            continue
        dimension = _union([read_dimension(cls, name, space, how.place) for space in spaces or [here[name]]])
        by_name[name] = Searched(dimension, True, how.place)
    if by_name == assignments.by_name:
        return assignments
    return Assignments(cls, by_name).for_sampler(sampler)


def _known(assignments: Assignments, given: dict[str, Any]) -> dict[str, Any]:
    cls, unsettled = assignments.cls, {*assignments.tuned, *assignments.ties}
    return {name: assignments.value(name, given) for name in cls.model_fields if name not in unsettled}


def _union(dimensions: list[Dimension]) -> Dimension:
    if all(dimension == dimensions[0] for dimension in dimensions):
        return dimensions[0]
    return Choices(sorted({value for dimension in dimensions for value in dimension.grid()}))
