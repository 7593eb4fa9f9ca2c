"""Teaches numba what a `Part` is: how to read and write its fields, and how to call its methods."""

from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, Signature, signature
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    unbox,
)

from banditsweep.algorithms.kernels.part import Part

SLOT = ir.IntType(64)
# Where numpy's C interface has an array's data, shape and strides, in slots from the start of the object.
DATA, SHAPE, STRIDES = (object.__basicsize__ // 8 + offset for offset in (0, 2, 3))


class PartType(types.Type):
    def __init__(self, cls: type[Part]) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")


register_model(PartType)(models.OpaqueModel)


def numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is list:
        return types.Array(numba_type(get_args(annotation)[0]), 1, "C")
    if issubclass(annotation, Part):
        return PartType(annotation)
    if issubclass(annotation, tuple):
        members = get_type_hints(annotation, include_extras=True).values()
        return types.NamedTuple([numba_type(member) for member in members], annotation)
    return {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}[annotation]


def signature_of(method: Any) -> Signature:
    *arguments, result = map(numba_type, get_type_hints(method, include_extras=True).values())
    return signature(result, PartType(method.owner), *arguments)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = PartType

    def generic_resolve(self, part: PartType, name: str) -> Any:
        if name in part.cls.fields:
            return numba_type(part.cls.fields[name])
        return types.BoundFunction(_method_template(name), part) if name in part.cls.methods else None


@cache
def _method_template(name: str) -> type:
    class Template(AbstractTemplate):
        key = (PartType, name)

        def generic(self, given: Any, named: Any) -> Signature | None:
            declared = signature_of(getattr(self.this.cls, name))
            wanted = declared.args[1:]
            fits = not named and len(given) == len(wanted) and all(map(_fits, given, wanted))
            return signature(declared.return_type, *wanted, recvr=self.this) if fits else None

    def _fits(given: Any, wanted: Any) -> bool:
        if isinstance(wanted, PartType):
            return isinstance(given, PartType) and issubclass(given.cls, wanted.cls)
        return not (isinstance(given, types.Float) and isinstance(wanted, types.Integer))

    @lower_builtin(Template.key, PartType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, sig: Signature, arguments: Any) -> Any:
        convention = context.call_conv
        table = _constant(builder, arguments[0], 0, SLOT.as_pointer())
        kind = convention.get_function_type(sig.return_type, sig.args).as_pointer()
        function = _constant(builder, table, sig.args[0].cls.methods.index(name), kind)
        status, result = convention.call_function(builder, function, sig.return_type, sig.args, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return Template


def _slot(builder: Any, memory: Any, index: int, kind: Any) -> Any:
    slot = builder.gep(builder.bitcast(memory, SLOT.as_pointer()), [SLOT(index)])
    return builder.bitcast(slot, kind.as_pointer())


def _constant(builder: Any, memory: Any, index: int, kind: Any) -> Any:
    """A slot that only Python changes. Told so, LLVM reads it once and can vectorise the loop around it."""
    value = builder.load(_slot(builder, memory, index, kind))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_getattr_generic(PartType)
def _get(context: Any, builder: Any, part: PartType, memory: Any, name: str) -> Any:
    kind, index = numba_type(part.cls.fields[name]), 1 + list(part.cls.fields).index(name)
    if isinstance(kind, types.Number):
        return builder.load(_slot(builder, memory, index, context.get_value_type(kind)))
    if isinstance(kind, types.Boolean):
        return cgutils.is_not_null(builder, builder.load(_slot(builder, memory, index, SLOT)))
    pointer = _constant(builder, memory, index, cgutils.voidptr_t)
    if isinstance(kind, PartType):
        return pointer
    array, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    shape, strides = (
        [_constant(builder, numbers, axis, SLOT) for axis in range(kind.ndim)]
        for numbers in (_constant(builder, pointer, at, cgutils.voidptr_t) for at in (SHAPE, STRIDES))
    )
    data = _constant(builder, pointer, DATA, item.as_pointer())
    size = SLOT(context.get_abi_sizeof(item))
    context.populate_array(
        array, data=data, shape=shape, strides=[*strides[:-1], size], itemsize=size, meminfo=None
    )
    return array._getvalue()


@lower_setattr_generic(PartType)
def _set(context: Any, builder: Any, sig: Signature, arguments: Any, name: str) -> None:
    fields = sig.args[0].cls.fields
    kind = numba_type(fields[name])
    if not isinstance(kind, types.Number | types.Boolean):
        raise TypeError(f"compiled code can assign only numbers, and {name} is none")
    value = context.cast(builder, arguments[1], sig.args[1], kind)
    value = builder.zext(value, SLOT) if isinstance(kind, types.Boolean) else value
    builder.store(value, _slot(builder, arguments[0], 1 + list(fields).index(name), value.type))


@lower_cast(PartType, PartType)
def _as_base(context: Any, builder: Any, subclass: PartType, base: PartType, memory: Any) -> Any:
    return memory


@unbox(PartType)
def _from_python(part: PartType, given: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(given, "address")
    memory = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(memory, is_error=c.pyapi.c_api_error())
