"""NumPy's own random numbers, made in parallel. kernels/portable/draws.h says how."""

from __future__ import annotations

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpunum._core import C, Trace, Value
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import FLOAT64, UINT64, Draw, DType
from gpunum._numpy import indirect, joins, offers, views, writes
from gpunum._numpy.arguments import Operand, Signature, xp
from gpunum._numpy.ufuncs import cast
from gpunum._trace.context import current, lift, materialise, number_of, unsupported
from gpunum._trace.errors import Unsupported
from gpunum._trace.kinds import EAGER, EXPLAIN, OWNED, READ

FEWEST = 1 << 16  # numbers, which repay the wait for the generator's state
CHECKED = 1 << 15  # numbers, among which a few come from the tails
_METHODS = {
    ("PCG64", False): C.GN_PCG_UNIFORM,
    ("PCG64", True): C.GN_PCG_NORMAL,
    ("MT19937", False): C.GN_TWISTER_UNIFORM,
    ("MT19937", True): C.GN_TWISTER_NORMAL,
}


@cache
def _layers() -> NDArray[np.uint64]:
    """NumPy's ziggurat, measured: a state of zero is followed by its increment, as a word."""
    bits, widths = np.random.PCG64(0), np.empty(C.GN_LAYERS)
    generator, state = np.random.Generator(bits), bits.state
    for layer in range(C.GN_LAYERS):
        bits.state = state | {"state": {"state": 0, "inc": 1 << 9 | layer}}
        widths[layer] = generator.standard_normal()
    inside, heights = np.roll(widths, 1) / widths * 2.0**52, np.exp(-0.5 * (widths * 2.0**52) ** 2)
    inside[1], heights[0] = 0, 1
    return np.stack([widths, inside, heights], 1).ravel().view(UINT64)


def _table(method: int, state: dict[str, Any]) -> NDArray[np.uint64]:
    if "key" in state:
        return np.concatenate([[state["pos"]], state["key"]], dtype=UINT64, casting="unsafe")
    halves = [
        state[name] >> shift & (1 << 64) - 1 for name in ("state", "inc") for shift in (0, 64)
    ]
    words = np.array(halves, UINT64)
    return np.concatenate([words, _layers()]) if method == C.GN_PCG_NORMAL else words


def _record(trace: Trace, method: int, state: dict[str, Any], count: int) -> Value:
    """The numbers and their ending."""
    length = count + C.GN_END_KEY + C.GN_TWISTER_WORDS * ("key" in state)
    return indirect.from_tables(
        Draw(method), FLOAT64, length, trace.array(_table(method, state), OWNED)
    )


def _is_same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return all(np.array_equal(a[name], b[name]) for name in a) if "key" in a else a == b


def _move_on(bits: Any, start: dict[str, Any], ending: NDArray[Any]) -> bool:
    """False if the numbers are in doubt, or if another thread has drawn meanwhile."""
    position = int(ending[C.GN_END_POSITION])
    with bits.lock:
        state = bits.state
        if position < 0 or ending[C.GN_END_IS_UNSURE] or not _is_same(state["state"], start):
            return False
        if "key" in start:
            key = ending[C.GN_END_KEY :].astype(np.uint32).tolist()
            bits.state = state | {"state": {"key": key, "pos": position}}
        else:  # to advance drops the half of a word that a float32 may have left
            bits.state = state | {"state": bits.advance(position).state["state"]}
    return True


@cache
def _agrees(name: str, is_normal: bool) -> bool:
    """With this NumPy, which may have other methods, or fuse a product and a sum."""
    kind = getattr(np.random, name)
    ours, theirs = kind(1), kind(1)
    generator = (np.random.Generator if kind is np.random.PCG64 else np.random.RandomState)(theirs)
    expected = (generator.normal if is_normal else generator.uniform)(0.25, 0.75 + 0.1, CHECKED)
    start = ours.state["state"]
    with Trace("a check of NumPy's generator", EAGER, False, "cpu") as trace:
        drawn = _record(trace, _METHODS[name, is_normal], start, CHECKED)
    (made,) = trace.run((drawn,), None, "cpu")
    numbers = 0.25 + (0.75 + 0.1 - 0.25 * (not is_normal)) * made[:CHECKED]
    has_moved = _move_on(ours, start, made[CHECKED:])
    is_there = has_moved and _is_same(ours.state["state"], theirs.state["state"])
    return is_there and np.array_equal(numbers, expected)


def _bits_of(generator: Any) -> Any:
    is_legacy = isinstance(generator, np.random.RandomState)
    bits = generator._bit_generator if is_legacy else generator.bit_generator
    if type(bits) is not (np.random.MT19937 if is_legacy else np.random.PCG64):
        raise unsupported(f"a draw from {type(bits).__name__}")
    return bits


def _by_numpy(generator: Any, is_normal: bool, count: int) -> Value:
    draw = getattr(np.random.RandomState, "standard_normal" if is_normal else "random_sample")
    if isinstance(generator, np.random.Generator):
        draw = np.random.Generator.standard_normal if is_normal else np.random.Generator.random
    return current().array(draw(generator, count), OWNED)


def _standard(generator: Any, is_normal: bool, shape: Shape) -> Value:
    bits, count = _bits_of(generator), math.prod(shape)
    trace = offers.taker(count, FEWEST) if min(shape, default=0) > 0 else None
    is_few = trace and count < (4 if trace.is_strict else FEWEST)
    if not trace or is_few or not trace.has_segments or not _agrees(type(bits).__name__, is_normal):
        raise Unsupported("NumPy should make this draw")
    trace.can_replay = False
    trace.flush()  # an earlier step may yet raise
    if trace.mode == EXPLAIN:
        trace.note_change(generator)
    method, parts, last = _METHODS[type(bits).__name__, is_normal], [], 0
    if method == C.GN_TWISTER_NORMAL:  # NumPy keeps the second of a pair for the next draw
        if generator.get_state(legacy=False)["has_gauss"]:
            parts.append(_by_numpy(generator, True, 1))
        count, last = count - len(parts), (count - len(parts)) % 2
    count, start = count - last, bits.state["state"]
    drawn = _record(trace, method, start, count)
    has_moved = _move_on(bits, start, materialise(views.copy(drawn[count:]), READ))
    parts.append(drawn[:count] if has_moved else _by_numpy(generator, is_normal, count))
    parts += [_by_numpy(generator, True, last)] if last else []
    return views.reshape(joins.concatenate(parts) if parts[1:] else parts[0], shape)


def _real(parameter: Operand) -> Any:
    if isinstance(parameter, complex) or getattr(parameter, "dtype", FLOAT64).kind == "c":
        raise unsupported("a draw with a complex parameter")
    return cast(parameter, FLOAT64) if isinstance(parameter, Value) else float(parameter)


def _plain(
    is_normal: bool, self: Any, size: Shape | None = None, dtype: DType = FLOAT64, out: Any = None
) -> Value:
    target = None if out is None else writes.traced(out)
    fits = target is None or (
        target.dtype == FLOAT64
        and size in (None, target.shape)
        and views.is_packed(target, "C")
        and not target._is_read_only
    )
    if dtype != FLOAT64 or not fits:
        raise unsupported("this form of a draw")
    if target is None:
        return views.copy(_standard(self, is_normal, size or ()))
    writes.overwrite(target, _standard(self, is_normal, target.shape))
    return out  # type: ignore[no-any-return]


def _legacy(is_normal: bool, self: Any, size: Shape | None = None) -> Value:
    return _plain(is_normal, self, size)


def _by_lengths(is_normal: bool, self: Any, *lengths: int) -> Value:
    return _plain(is_normal, self, lengths)


def _spread(self: Any, is_normal: bool, start: Any, width: Any, size: Shape | None) -> Value:
    try:
        own = np.broadcast_shapes(np.shape(start), np.shape(width), size or ())
    except ValueError as error:
        raise Unsupported(str(error)) from None
    if isinstance(width, Value):
        is_usual = number_of(xp.all(xp.isfinite(width) & ~xp.signbit(width)))
    else:
        is_usual = math.isfinite(width) and math.copysign(1, width) > 0
    if not is_usual or size not in (None, own):
        raise unsupported("a draw with these parameters")
    return views.copy(lift(start + width * _standard(self, is_normal, own)), "C")


def _uniform(
    self: Any, low: Operand = 0.0, high: Operand = 1.0, size: Shape | None = None
) -> Value:
    return _spread(self, False, _real(low), _real(high) - _real(low), size)


def _normal(
    self: Any, loc: Operand = 0.0, scale: Operand = 1.0, size: Shape | None = None
) -> Value:
    return _spread(self, True, _real(loc), _real(scale), size)


def _attempt(signature: Signature, _: object, /, *arguments: object, **keywords: object) -> Any:
    try:
        return signature.call(arguments, keywords)
    except Unsupported:
        return NotImplemented


_RULES: dict[str, Any] = {
    "Generator.random": partial(_plain, False),
    "Generator.standard_normal": partial(_plain, True),
    "RandomState.random": partial(_legacy, False),
    "RandomState.random_sample": partial(_legacy, False),
    "RandomState.standard_normal": partial(_legacy, True),
    "RandomState.rand": partial(_by_lengths, False),
    "RandomState.randn": partial(_by_lengths, True),
    **dict.fromkeys(["Generator.uniform", "RandomState.uniform"], _uniform),
    **dict.fromkeys(["Generator.normal", "RandomState.normal"], _normal),
}
for _name, _rule in _RULES.items():
    offers.OFFERS[f"numpy.random.{_name}"] = partial(_attempt, Signature(_name, _rule))
