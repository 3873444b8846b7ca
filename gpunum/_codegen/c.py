"""Operations as C, for the host's compiler. Those that are missing call NumPy's own loops."""

from __future__ import annotations

import platform
from typing import TYPE_CHECKING

from gpunum._ir.operations import OPERATIONS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from gpunum._ir.nodes import DType

_C_TYPES = {
    **{"b1": "_Bool", "i1": "signed char", "i2": "short", "i4": "int", "i8": "long"},
    **{"u1": "unsigned char", "u2": "unsigned short", "u4": "unsigned", "u8": "unsigned long"},
    **{"f4": "float", "f8": "double", "c8": "gn_complex64", "c16": "gn_complex128"},
}
# For these kinds of dtype, the expression for CUDA is C too, and gives NumPy's bits on the host.
_SHARED = {
    **dict.fromkeys(["positive", "negative", "add", "subtract", "equal", "not_equal"], "biufc"),
    **dict.fromkeys(["multiply", "square", "absolute", "conjugate", "sign"], "biuf"),
    **dict.fromkeys(["less", "less_equal", "greater", "greater_equal"], "biuf"),
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor", "logical_not"], "biuf"),
    **dict.fromkeys(["floor", "ceil", "trunc", "isnan", "isinf", "isfinite"], "biuf"),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], "biu"),
    **dict.fromkeys(["invert", "left_shift", "right_shift", "floor_divide", "remainder"], "iu"),
    **dict.fromkeys(["divide", "reciprocal", "sqrt", "fabs", "rint", "copysign"], "f"),
    # Which of two zeros these give depends on the processor.
    **dict.fromkeys(["maximum", "minimum"], "biuf" if platform.machine() == "x86_64" else "biu"),
    **dict.fromkeys(["where", "multiply_add"], "biuf"),
}


def c_type(dtype: DType) -> str:
    return _C_TYPES[dtype.str[1:]]


def load(dtype: DType, address: str) -> str:
    """Any byte but zero is true."""
    return (
        f"(*(char *)({address}) != 0)" if dtype.kind == "b" else f"*({c_type(dtype)} *)({address})"
    )


def expression(name: str, dtype: DType, operands: Sequence[str]) -> str | None:
    """The dtype is the first operand's. The operands are variables, and C converts the result."""
    if name == "invert" and dtype.kind == "b":
        name = "logical_not"
    if dtype.kind not in _SHARED.get(name, ""):
        return None
    operation = OPERATIONS[name]
    form = operation.cuda if dtype.kind in "fc" else operation.cuda_for_integers or operation.cuda
    return form.format(*operands)
