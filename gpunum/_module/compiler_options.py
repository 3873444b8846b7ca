"""A user's options for the compiler, in the one spelling that the rest of this package reads."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

DEFINE, UNDEFINE, INCLUDE_PATH = "-D", "-U", "-I"
SYSTEM_PATH, PRE_INCLUDE = "--system-include=", "--pre-include="

_SPELLINGS = {
    **dict.fromkeys(["-D", "--define-macro"], DEFINE),
    **dict.fromkeys(["-U", "--undefine-macro"], UNDEFINE),
    **dict.fromkeys(["-I", "--include-path"], INCLUDE_PATH),
    **dict.fromkeys(["-isystem", "--system-include"], SYSTEM_PATH),
    **dict.fromkeys(["-include", "--pre-include"], PRE_INCLUDE),
    # Another tool's option follows these, and is not to be taken for one of the above.
    **dict.fromkeys(["-Xcompiler", "--compiler-options"], "-Xcompiler="),
    **dict.fromkeys(["-Xptxas", "--ptxas-options"], "--ptxas-options="),
}
_WITH_VALUE = re.compile(f"({'|'.join(_SPELLINGS)})[= ]?(.*)", re.DOTALL)


def spelled_alike(options: Sequence[str]) -> Iterator[str]:
    """Each of those above becomes one word, and its folder an absolute one."""
    words = iter(options)
    for word in words:
        found = _WITH_VALUE.fullmatch(word)
        if not found:
            yield word
            continue
        flag, value = _SPELLINGS[found[1]], found[2] or next(words, "")
        if not value:
            raise ValueError(f"the option {word} needs a value after it")
        if flag in (DEFINE, UNDEFINE) and re.search(r"[\r\n]", value):
            raise ValueError(f"the macro {value!r:.80} has a line break. Put a space instead.")
        yield flag + (str(Path(value).absolute()) if flag in (INCLUDE_PATH, SYSTEM_PATH) else value)


def values_of(flag: str, options: Sequence[str]) -> list[str]:
    return [option.removeprefix(flag) for option in options if option.startswith(flag)]
