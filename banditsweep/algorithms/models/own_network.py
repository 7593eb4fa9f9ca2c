"""The user's own torch module as `network`, and the settings that its arguments add to an algorithm's."""

import inspect
import sys
from collections.abc import Mapping
from functools import cached_property, reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import Field, create_model
from pydantic.fields import FieldInfo

from banditsweep.algorithms.models.settings import BUILT_IN, SHAPING, ModelSettings
from banditsweep.errors import InputError
from banditsweep.plugins import Plugin, arguments_of, settings_of
from banditsweep.plugins.signature import is_untyped
from banditsweep.settings import Settings


class OwnNetwork:
    def __init__(self, plugin: Plugin) -> None:
        self.plugin, kind = plugin, plugin.load()
        torch = sys.modules.get("torch")
        if torch and isinstance(kind, torch.nn.Module):
            raise InputError(
                f"{plugin.use} is a module that is built already. Give its class: each trial builds its own."
            )
        is_module = torch and inspect.isclass(kind) and issubclass(kind, torch.nn.Module)
        if not (is_module or (callable(kind) and not inspect.isclass(kind))) or len(_positional(kind)) < 2:
            raise InputError(
                f"{plugin.use} must be a torch.nn.Module whose __init__ starts with (inputs, outputs), or a "
                "function of those that returns one."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {"plugin": self.plugin}

    @cached_property
    def arguments(self) -> type[Settings]:
        kind = self.plugin.load()
        return settings_of(kind, _positional(kind)[:2])

    def typed_arguments(self, base: type[ModelSettings]) -> list[str]:
        """Those whose type and default are its own. The others it takes from `base` as they are."""
        own = []
        for name, field in self.arguments.model_fields.items():
            if name not in base.model_fields:
                if hasattr(base, name):
                    raise InputError(f"{self.plugin.use}'s argument {name!r} has a reserved name. Rename it.")
                own.append(name)
            elif name in SHAPING:
                own += [name] * (not is_untyped(field))
            elif not field.is_required() and field.default != base.model_fields[name].default:
                raise InputError(
                    f"{self.plugin.use}'s argument {name!r} is also a setting of the algorithm "
                    f"({base.model_fields[name].description}). Rename it, or remove its default to be passed "
                    "that setting."
                )
        return own

    def build(self, inputs: int, outputs: int, settings: ModelSettings) -> Any:
        """From a new copy of its code."""
        values = {name: getattr(settings, name) for name in self.arguments.model_fields}
        arguments = self.arguments.model_construct(**values).model_dump(warnings=False)
        return self.plugin.load_afresh("c")(inputs, outputs, **arguments)


def with_networks(
    base: type[ModelSettings], networks: Mapping[str, OwnNetwork | None]
) -> type[ModelSettings]:
    """`base` for a sweep that may choose any of `networks`, where None stands for a built-in one."""
    own = {name: network for name, network in networks.items() if network}
    has_built_in = len(own) < len(networks)
    declared: dict[str, list[FieldInfo]] = {}  # by setting: each network's declaration
    for use, network in own.items():
        named = network.arguments.model_fields.keys()
        if has_built_in and "hidden" in named and named & {"width", "depth"}:
            raise InputError(
                f"for a built-in network, hidden replaces width and depth, and {use} takes it beside them. "
                "Give that module an entry of its own, and name no other network for it."
            )
        for name in network.typed_arguments(base):
            declared.setdefault(name, []).append(network.arguments.model_fields[name])
    fields: dict[str, Any] = {}
    for name, options in declared.items():
        usual = base.model_fields.get(name)
        if usual and (has_built_in or name == "width" or len(options) < len(own)):
            options = [usual] if name == "width" else [usual, *options]  # which is also the rules' m
        default = next(
            (each.default for each in (*declared[name], usual) if each and not each.is_required()), None
        )
        kind: Any = reduce(or_, (Annotated[each.annotation, *each.metadata, Field()] for each in options))
        described = usual or options[0]
        fields[name] = (
            kind,
            Field(default, description=described.description, json_schema_extra=described.json_schema_extra),
        )
    names = tuple(dict.fromkeys([*networks, *BUILT_IN * has_built_in]))
    fields["network"] = Literal[names], Field(names[0], description=base.model_fields["network"].description)
    kind = create_model(base.__name__, __base__=base, __doc__=base.__doc__, **fields)
    kind.own_networks, kind.without_networks = own, base
    if not has_built_in and any("hidden" in each.arguments.model_fields for each in own.values()):
        kind.replaced_by_setting = {}
    return kind


def _positional(kind: Any) -> list[str]:
    parameters = arguments_of(kind).values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
