"""A sum or a product of small arrays, in a call that is brief. NumPy would add in another order,
and recording takes ten times as long as the step. So each is traced once, and replayed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpunum import _core
from gpunum._session.call import Options, SymbolicCall
from gpunum._session.replay import MAX_SIGNATURES, Replay
from gpunum._trace.containers import can_stand_for, is_array

if TYPE_CHECKING:
    from collections.abc import Callable

_KEPT: dict[Any, Replay | None] = {}


def step(function: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    """The arguments are arrays and integers. NotImplemented if it must be recorded after all."""
    key = (function, _core.signature(arguments), *keywords.items())
    if key in _KEPT or key[1] is None:
        replay = _KEPT.get(key)
        return NotImplemented if replay is None else replay.run(arguments, None, None)
    if len(_KEPT) >= MAX_SIGNATURES:
        _KEPT.clear()
    if not all(can_stand_for(each) for each in arguments if is_array(each)):
        _KEPT[key] = None  # a replay would take it for a constant
        return NotImplemented
    options = Options.of(function, function.__name__, fastmath=False, strict=False)
    call = SymbolicCall(options, arguments, keywords, None, None).with_leaves(
        (*arguments, *keywords.values())
    )
    result, made = call.run_and_keep()
    _KEPT[key] = made if isinstance(made, Replay) else None
    return result
