"""What a function's bytecode shows: the names that it uses, and whether it may write."""

from __future__ import annotations

import dis
import itertools
import os
import sysconfig
import types
from functools import lru_cache
from typing import NamedTuple

_WRITING = {"STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF"}
_LIST_METHODS = {"append", "extend", "insert", "pop", "remove", "clear", "reverse", "index"}
_WRITING_NAMES = _LIST_METHODS | {
    *("out", "output", "at", "fill", "sort", "partition", "shuffle", "put", "putmask", "place"),
    *("copyto", "fill_diagonal", "put_along_axis", "update", "setdefault", "setattr", "setitem"),
    *("__setitem__", "iadd", "isub", "imul", "itruediv", "resize", "setflags", "byteswap"),
}
_LIBRARIES = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")})


class Facts(NamedTuple):
    names: frozenset[str]
    """Of globals and attributes."""
    may_write: bool
    has_loops: bool
    lists: frozenset[str]
    """The local names on which it calls a list's methods."""
    assigned: frozenset[str]
    """The globals and attributes that it may assign to, unless it sets up a new object."""


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    return file.startswith((*_LIBRARIES, "<frozen")) or f"-packages{os.sep}" in file


@lru_cache(maxsize=4096)
def has_handler(code: types.CodeType) -> bool:
    """Whether it has an `except`, a `finally` or a `with`."""
    return dis.opmap["PUSH_EXC_INFO"] in code.co_code[::2]


def _writes(step: dis.Instruction) -> bool:
    is_in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
    return is_in_place or step.opname in _WRITING


@lru_cache(maxsize=4096)
def facts_of(code: types.CodeType) -> Facts:
    """They cover the functions that are defined inside it too."""
    steps = list(dis.get_instructions(code))
    inner = [facts_of(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    keywords = {word for each in code.co_consts if type(each) is tuple for word in each}
    assigned = [step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_ATTR")]
    return Facts(
        frozenset(code.co_names).union(keywords & {"out"}, *(each.names for each in inner)),
        any(map(_writes, steps))
        or not _WRITING_NAMES.isdisjoint([*code.co_names, *keywords])
        or any(each.may_write for each in inner),
        any("JUMP_BACKWARD" in step.opname for step in steps) or any(x.has_loops for x in inner),
        frozenset(
            owner.argval[-1] if type(owner.argval) is tuple else owner.argval
            for owner, step in itertools.pairwise(steps)
            if owner.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
            and step.opname in ("LOAD_ATTR", "LOAD_METHOD")
            and step.argval in _LIST_METHODS
        ),
        frozenset(assigned if code.co_name != "__init__" else ()).union(
            *(each.assigned for each in inner)
        ),
    )
