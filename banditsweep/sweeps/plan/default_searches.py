"""Default searches, made to suit the settings that are given beside them."""

from itertools import product
from typing import Any

from banditsweep.sweeps.file.assignments import Inherited, Rules, Search, without_default_grids
from banditsweep.sweeps.file.space import Choices, Dimension, read_dimension


def suited(
    rules: Rules, given: dict[str, Any], sampled: bool, source: tuple[Rules, dict[str, Any]] | None
) -> Rules:
    """The rules of one variant, whose axes have the values `given`.

    A setting that these leave idle is not searched. One that they give another role has that role's space,
    and is searched afresh where `source`, the rules and values that it takes winners from, had the first.
    """
    declared = {
        name: r for name, r in rules.by_name.items() if isinstance(r, Search | Inherited) and r.declared
    }
    if not declared:
        return rules
    cls, known = rules.cls, _known(rules, given)
    switches = {name: dimension.grid() for name, dimension in rules.space.items() if not dimension.ordered}
    cases = [
        cls.search_under(known | dict(zip(switches, each, strict=True)))
        for each in product(*switches.values())
    ]
    usual, here = cls.default_search(), cls.search_under(known)
    there = cls.search_under(_known(*source)) if source and source[0].cls is cls else here
    leaders = {tie.of for tie in rules.ties.values()}
    by_name = dict(rules.by_name)
    for name, rule in declared.items():
        spaces = [case[name] for case in cases if name in case]
        if isinstance(rule, Inherited):
            if name not in here or here[name] == there.get(name):
                continue
        elif not spaces:
            if name not in leaders:
                del by_name[name]
            continue
        elif all(space == usual.get(name) for space in spaces):
            continue
        dimension = _union([read_dimension(cls, name, space, rule.place) for space in spaces or [here[name]]])
        by_name[name] = Search(dimension, True, rule.place)
    if by_name == rules.by_name:
        return rules
    return Rules(cls, without_default_grids(by_name) if sampled else by_name)


def _known(rules: Rules, given: dict[str, Any]) -> dict[str, Any]:
    unsettled = {*rules.tuned, *rules.ties}
    return {name: rules.value(name, given) for name in rules.cls.model_fields if name not in unsettled}


def _union(dimensions: list[Dimension]) -> Dimension:
    if all(dimension == dimensions[0] for dimension in dimensions):
        return dimensions[0]
    return Choices(sorted({value for dimension in dimensions for value in dimension.grid()}))
