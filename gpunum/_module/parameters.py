"""What a kernel takes: from the compiler, a mangled name, the user's word or the driver's sizes."""

from __future__ import annotations

import enum
import re
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

from gpunum import _core
from gpunum._core import C

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

# These three describe the answers of kernels/user/probe.cuh.
FIELD_CODES = ["", *"?cbBhHiIqQqQfdP"]
CODE_BITS = 4
FACTS = 5
POINTER_BYTES = 8


class Kind(enum.IntEnum):
    UNKNOWN = C.GN_TYPE_UNKNOWN
    VOID = C.GN_TYPE_VOID
    NUMBER = C.GN_TYPE_NUMBER
    STRUCT = C.GN_TYPE_STRUCT


class Parameter(NamedTuple):
    """As gnpy_parameter."""

    type: str
    name: str = ""
    pointer: bool = False
    constant: bool = False
    kind: int = Kind.UNKNOWN
    bytes: int = 0
    alignment: int = 0
    fields: str = ""

    def __str__(self) -> str:
        return f"{self.type} {self.name}".rstrip()


Parameters = tuple[Parameter, ...]


def parse(signature: str) -> Parameters:
    if signature.strip() in ("", "void"):
        return ()
    return tuple(_declared(*row) for row in _core.parse_signature(signature))


def _declared(
    text: str, name: str, pointer: bool, constant: bool, kind: int, code: str, lanes: int
) -> Parameter:
    spelled = "".join(text.rsplit(name, 1)) if name else text
    spelled = re.sub(r"^([^*]*) const\*$", r"const \1*", " ".join(spelled.split()))
    number = struct.calcsize(code)
    alignment = number if lanes == 3 else min(number * lanes, 16)  # as CUDA's vector types have
    return Parameter(
        spelled, name, pointer, constant, kind, number * lanes, alignment, code * lanes
    )


def from_probe(signature: str, facts: Sequence[int]) -> Parameters:
    declared = parse(signature)
    if len(facts) != FACTS * len(declared):  # before C++17 there are none
        return declared
    return tuple(_refined(each, *facts[i :: len(declared)]) for i, each in enumerate(declared))


def _refined(
    declared: Parameter, size: int, alignment: int, is_number: int, low: int, high: int
) -> Parameter:
    if declared.kind != Kind.STRUCT:
        return declared
    codes = high << 64 | low
    shifts = range(0, codes.bit_length(), CODE_BITS)
    fields = "".join(FIELD_CODES[(codes >> shift) % len(FIELD_CODES)] for shift in shifts)
    kind = Kind.NUMBER if is_number and fields else Kind.STRUCT  # an enum is a number
    return declared._replace(
        kind=kind, bytes=size, alignment=alignment, fields=fields or declared.fields
    )


def with_names(parameters: Parameters, declaration: str) -> Parameters:
    named = parse(re.sub(r"=[^,]*", "", declaration))
    if len(named) != len(parameters):
        return parameters
    return tuple(a._replace(name=b.name) for a, b in zip(parameters, named, strict=True))


def _merged(known: Parameter, given: Parameter) -> Parameter | None:
    """The user may say what is not known, and that a pointer is only read."""
    if known.kind == Kind.UNKNOWN:
        return given
    if known.fields:
        agrees = given.fields == known.fields or (known.kind == Kind.STRUCT and not given.fields)
    else:
        agrees = not (known.bytes and given.bytes) or known.bytes == given.bytes
    if not agrees or known.pointer != given.pointer:
        return None
    richer = given if given.fields and not known.fields else known
    return richer._replace(name=given.name or known.name, constant=known.constant or given.constant)


def with_signature(known: Parameters | None, signature: str) -> Parameters | None:
    """None if the signature is not the kernel's."""
    given = parse(signature)
    for each in given:
        # A misspelled type must not pass for a struct, whose pointer would take any array.
        opaque = each.kind == Kind.STRUCT and not each.fields and "struct " not in each.type
        if each.kind == Kind.UNKNOWN or (opaque and known is None):
            raise ValueError(
                f"signature= has {str(each)!r}, which is no type that gpunum knows. Write C types "
                'with commas between them, as in "const float*, size_t n, struct Point".'
            )
    if known is None:
        return given
    merged = tuple(filter(None, map(_merged, known, given)))
    return merged if len(merged) == len(known) == len(given) else None


def with_sizes(kernel: str, parameters: Parameters | None, sizes: Sequence[int]) -> Parameters:
    """Checks them against the driver's sizes, and fills in those that were not known."""
    if parameters is None:
        return tuple(Parameter(f"{size} bytes", bytes=size) for size in sizes)
    if len(parameters) != len(sizes):
        raise ValueError(
            f"{kernel} has {len(sizes)} parameters, and signature= gives {len(parameters)}"
        )
    sized = []
    for number, (each, size) in enumerate(zip(parameters, sizes, strict=True), 1):
        if (POINTER_BYTES if each.pointer else each.bytes) not in (0, size):
            raise ValueError(
                f"{kernel}: parameter {number} has {size} bytes, so it is no {each.type}. Correct "
                "signature=."
            )
        sized.append(each if each.pointer else each._replace(bytes=size))
    return tuple(sized)


def spell(parameters: Parameters) -> str:
    return ", ".join(map(str, parameters))


def check_dtype(name: str, declared: Parameter, dtype: np.dtype[Any], size: int) -> None:
    """Raises TypeError unless `size` bytes of it can be the variable that `declared` points to."""
    _core.check_dtype(_core.make_signature(name, "", ((name, *declared[2:]),)), dtype, size)


def for_marshalling(kernel: str, parameters: Parameters) -> object:
    rows = tuple(
        (f"{kernel}: parameter {number} ({each})", *each[2:])
        for number, each in enumerate(parameters, 1)
    )
    return _core.make_signature(kernel, spell(parameters), rows)
