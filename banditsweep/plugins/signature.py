"""Turn a plug-in's keyword arguments into typed settings."""

import dataclasses
import inspect
import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo

from banditsweep.errors import InputError
from banditsweep.settings import Settings

_ANY_SCALAR = bool | int | float | str


def arguments_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """An annotation may name what is imported only for a type checker."""
    if sys.version_info < (3, 14):  # see `target-version` in pyproject.toml
        return inspect.signature(function).parameters
    from annotationlib import Format

    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def settings_of(
    function: Callable[..., Any], skip: Collection[str], base: type[Settings] = Settings
) -> type[Settings]:
    """A subclass of `base` with a setting for each argument of a function or class but those in `skip`.

    A type comes from the annotation, else from the default. An argument whose default no sweep file could
    hold, such as a function, is left to that default. Call `function` with `model_dump()`.
    """
    title = getattr(function, "__name__", type(function).__name__)
    try:
        parameters = arguments_of(function)
    except (TypeError, ValueError):
        raise InputError(f"A plug-in must be a class or a function, not {function!r}.") from None
    namespace = getattr(
        inspect.unwrap(function.__init__ if inspect.isclass(function) else function), "__globals__", {}
    )
    factories = {
        each.name: each.default_factory
        for each in (dataclasses.fields(function) if dataclasses.is_dataclass(function) else ())
        if callable(each.default_factory)
    }
    fields: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if name in skip or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        # An empty list is where a dataclass keeps its history, and no setting.
        if name in factories and isinstance(made := factories[name](), list | tuple) and made:
            parameter = parameter.replace(default=made)
        if not (field := _field(parameter, namespace)):
            continue
        if name.startswith("_") and not field[1].is_required():
            continue
        if name.startswith("_") or parameter.kind is parameter.POSITIONAL_ONLY:
            raise InputError(
                f"{title}'s argument {name!r} cannot be a setting. Make it a public keyword argument."
            )
        if name not in base.model_fields and hasattr(base, name):
            raise InputError(f"{title}'s argument {name!r} has a name that is reserved. Rename it.")
        fields[name] = field
    return create_model(title, __base__=base, __doc__=inspect.getdoc(function), **fields)


def is_untyped(field: FieldInfo) -> bool:
    """Whether neither an annotation nor a default says what an argument takes."""
    return field.annotation in (_ANY_SCALAR, _ANY_SCALAR | None)


def _field(parameter: inspect.Parameter, namespace: dict[str, Any]) -> tuple[Any, Any] | None:
    declared, default = _declared(parameter.annotation, namespace), parameter.default
    if isinstance(default, FieldInfo):  # made by `banditsweep.setting`
        return declared or _inferred(default.default) or _ANY_SCALAR, default
    if default is parameter.empty:
        return declared or _ANY_SCALAR, Field()
    if isinstance(default, np.generic):
        default = default.item()
    if not (kind := _inferred(default)):
        return None
    value = _as_list(default)
    if declared and value is None:
        kind = declared | None
    elif declared:
        with suppress(
            ValidationError
        ):  # a default that contradicts the annotation is what the code runs with
            kind, value = declared, TypeAdapter(declared).validate_python(value, strict=True)
    if isinstance(default, tuple):  # sweep files have only lists, and the code expects a tuple
        kind = Annotated[kind, BeforeValidator(_as_list), PlainSerializer(_as_tuple)]
    if isinstance(value, float) and not math.isfinite(value):
        return kind, Field(value, allow_inf_nan=True)
    return kind, Field(value)


def _declared(annotation: Any, namespace: dict[str, Any]) -> Any:
    """The part of an annotation that a sweep file can express, or None."""
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, namespace)  # one at a time: another may name a type-checking import
        except Exception:
            return None
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return _declared(arguments[0], namespace)
    if origin in (bool, int, float, str, NoneType, Literal):
        return annotation
    if origin in (list, tuple, Sequence):
        item = _declared(arguments[0], namespace) if len(set(arguments) - {...}) == 1 else None
        return list[item or _ANY_SCALAR]  # type: ignore[misc]
    if origin in (Union, UnionType):
        options = [option for argument in arguments if (option := _declared(argument, namespace))]
        return reduce(or_, options) if set(options) - {NoneType} else None
    return None


def _inferred(value: Any) -> Any:
    if value is None:
        return _ANY_SCALAR | None
    if type(value) is int:  # `scale=1` does not mean that 0.5 is wrong
        return int | float
    if type(value) in (bool, float, str):
        return type(value)
    if type(value) in (list, tuple) and all(kinds := [_inferred(item) for item in value]):
        return list[reduce(or_, kinds) if kinds else _ANY_SCALAR]  # type: ignore[misc]
    return None


def _as_list(value: Any) -> Any:
    return [_as_list(item) for item in value] if isinstance(value, list | tuple) else value


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value
