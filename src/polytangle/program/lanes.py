"""A Numba type for `LANES` numbers that move through the processor's vector units together.

Compiled code that is written for numbers takes these too. It then needs no loop over lanes, no test
for overlap and no remainder, and its sums stay in registers. Uncompiled, they are rows of an array.
"""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from polytangle.base import Array

LANES = 16
DOUBLE = ir.DoubleType()


def in_lanes(x: Array) -> Array:
    """View a contiguous array as one whose items are `LANES` numbers each."""
    return x.reshape(-1, LANES)


def where(condition: object, x: float, y: float) -> float:
    """Choose, lane by lane."""
    return np.where(condition, x, y)  # type: ignore[call-overload]


def empty_lanes(rows: int) -> Array:
    """Return (rows, LANES) numbers, in rows that start where cache lines do."""
    room = np.empty(rows * LANES + 8)
    return in_lanes(room[-room.ctypes.data // 8 % 8 :][: rows * LANES])


class _Vector(types.Type):
    def can_convert_from(self, context: object, other: types.Type) -> Conversion | None:
        return Conversion.safe if other == types.float64 and self == NUMBERS else None


NUMBERS, FLAGS = _Vector("numbers"), _Vector("flags")
ITEMS = types.Array(NUMBERS, 1, "C", aligned=False)


@register_model(_Vector)
def _model(manager: object, kind: _Vector) -> models.PrimitiveModel:
    item = DOUBLE if kind == NUMBERS else ir.IntType(1)
    return models.PrimitiveModel(manager, kind, ir.VectorType(item, LANES))


type_callable(in_lanes)(lambda context: lambda x: ITEMS)


@lower_builtin(in_lanes, types.Array)
def _view(context: BaseContext, b: ir.IRBuilder, sig: Signature, args: list[ir.Value]) -> ir.Value:
    given, view = context.make_helper(b, sig.args[0], args[0]), context.make_helper(b, ITEMS)
    view.data = b.bitcast(given.data, view.data.type)
    return view._getvalue()


@lower_cast(types.float64, NUMBERS)
def _repeat(context: object, b: ir.IRBuilder, old: object, new: object, x: ir.Value) -> ir.Value:
    first = ir.VectorType(ir.IntType(32), LANES)(None)
    one = b.insert_element(ir.VectorType(DOUBLE, LANES)(None), x, cgutils.int32_t(0))
    return b.shuffle_vector(one, one, first)


def _call(name: str, b: ir.IRBuilder, *args: ir.Value) -> ir.Value:
    kind = ir.FunctionType(args[0].type, [x.type for x in args])
    return b.call(cgutils.get_or_insert_function(b.module, kind, name), args)


def _call_by_lane(name: str, b: ir.IRBuilder, *args: ir.Value) -> ir.Value:
    result = args[0]
    for lane in map(cgutils.int32_t, range(LANES)):
        value = _call(name, b, *(b.extract_element(x, lane) for x in args))
        result = b.insert_element(result, value, lane)
    return result


def _define(function: object, signature: Signature, emit: Callable[..., ir.Value]) -> None:
    """Teach Numba a function, for calls in which some argument has the signature's first type."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: tuple[types.Type, ...], keywords: object) -> Signature | None:
            return signature if signature.args[0] in args else None

    infer_global(function, types.Function(Typing))  # as a decorator it fails on NumPy 2.0's ufuncs
    lower_builtin(function, *signature.args)(lambda context, b, sig, args: emit(b, *args))


_UNARY, _BINARY, _TEST = NUMBERS(NUMBERS), NUMBERS(NUMBERS, NUMBERS), FLAGS(NUMBERS, NUMBERS)
_define(operator.add, _BINARY, ir.IRBuilder.fadd)
_define(operator.sub, _BINARY, ir.IRBuilder.fsub)
_define(operator.mul, _BINARY, ir.IRBuilder.fmul)
_define(operator.truediv, _BINARY, ir.IRBuilder.fdiv)
_define(operator.le, _TEST, lambda b, x, y: b.fcmp_ordered("<=", x, y))
_define(operator.eq, _TEST, lambda b, x, y: b.fcmp_ordered("==", x, y))
_define(where, NUMBERS(FLAGS, NUMBERS, NUMBERS), ir.IRBuilder.select)
_define(where, types.float64(types.boolean, types.float64, types.float64), ir.IRBuilder.select)
_define(np.sqrt, _UNARY, partial(_call, f"llvm.sqrt.v{LANES}f64"))
_define(np.arctan2, _BINARY, partial(_call_by_lane, "atan2"))
for _function in np.sin, np.cos, np.exp, np.log:
    _define(_function, _UNARY, partial(_call_by_lane, _function.__name__))
