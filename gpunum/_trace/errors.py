"""The one error that hands a step over. Any other comes out of the fused function as it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Unsupported(TypeError):
    """gpunum cannot record this step, or NumPy should say what is wrong with it."""


def ask(function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
    """Calls NumPy or C with what the user gave, so a TypeError there is no bug of ours."""
    try:
        return function(*arguments, **keywords)
    except TypeError as error:
        raise Unsupported(str(error)) from None
