"""An integrand that cannot be traced is called on the CPU: with arrays if it takes them, and else
point by point."""

from __future__ import annotations

import math
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core
from gpunum._integrate.engine import Engine
from gpunum._integrate.parts import Form, NotANumber, Outcome, batch_shape, form_of, numbers_in
from gpunum._integrate.switches import OVERFLOWED
from gpunum._trace.containers import is_array

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from gpunum._integrate.engine import Settings
    from gpunum._ir.index_maps import Shape

POINTS_AT_ONCE = 1 << 15


def _as_numbers(returned: Any, shape: Shape) -> list[Any]:
    _core.check_plain(returned)
    numbers = [np.asarray(each) for each in numbers_in(returned)]
    for each in numbers:
        if each.shape not in ((), shape) and not (each.size == 1 and not shape):
            raise NotANumber(f"an array of shape {each.shape}")
    dtypes = (complex if each.dtype.kind == "c" else float for each in numbers)
    return [
        x.astype(dtype).reshape(x.shape and shape) for x, dtype in zip(numbers, dtypes, strict=True)
    ]


class _Function:
    """It takes an array for each coordinate, whatever the user's own does."""

    def __init__(self, engine: Calling, f: Callable[..., Any], coordinates: int) -> None:
        self._engine = engine
        self._f = f
        self._coordinates = coordinates
        self._has_tuples = False
        self._width = 0
        self.takes_arrays: bool | None = None

    def __call__(self, *given: Any) -> Any:
        point = np.broadcast_arrays(*given[: self._coordinates])
        args = given[self._coordinates :]
        if not point:
            return self._f(*args)
        if self.takes_arrays is None:
            returned = self._tried_with_arrays(point, args)
            self.takes_arrays = returned is not None
        else:
            returned = self._with_arrays(point, args) if self.takes_arrays else None
        return self._point_by_point(point, args) if returned is None else returned

    def _with_arrays(self, point: Any, args: Any) -> Any:
        returned = self._f(*(each.copy() for each in point), *args)
        numbers = [
            np.broadcast_to(x, point[0].shape) for x in _as_numbers(returned, point[0].shape)
        ]
        return tuple(numbers) if isinstance(returned, tuple | list) else numbers[0]

    def _tried_with_arrays(self, point: Any, args: Any) -> Any:
        """None if it refuses them, or takes them for something else, as `np.max(x)` does."""
        try:
            returned = self._with_arrays(point, args)
        except Exception as error:
            _core.pass_on_interrupt(error)
            return None
        some = np.linspace(0, len(point[0]) - 1, 7).astype(int)
        try:
            singly = self._point_by_point([each[some] for each in point], args)
        except NotANumber:
            raise
        except Exception as error:  # it takes only arrays
            _core.pass_on_interrupt(error)
            return returned
        ours = np.asarray(returned)[..., some]
        is_same = np.isclose(ours, singly, 1e-6, 0) | ~np.isfinite(singly)
        return returned if is_same.all() else None

    def _point_by_point(self, point: Any, args: Any) -> Any:
        """Where NumPy would give an infinity or a NaN, Python's arithmetic raises."""
        found: list[Any] = []
        failed = set()
        for coordinates in zip(*(each.tolist() for each in point), strict=True):
            try:
                found.append(self._f(*coordinates, *args))
            except (ArithmeticError, ValueError) as error:
                failed.add(len(found))
                found.append(math.nan)
                self._engine.note(error)
        if all(isinstance(each, float | int | complex) for each in found) and not self._width:
            return _as_numbers(np.array(found), (len(found),))[0]
        rows = {n: _as_numbers(x, ()) for n, x in enumerate(found) if n not in failed}
        for place, row in rows.items():
            self._has_tuples, self._width = isinstance(found[place], tuple | list), len(row)
        columns = np.array([rows.get(n, [math.nan] * self._width) for n in range(len(found))]).T
        return tuple(columns) if self._has_tuples else columns[0]


class _OtherForm(Exception):
    """Only its values tell whether an integrand is complex, or several."""


def _members(operands: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
    shape = batch_shape(operands)
    spread = [np.broadcast_to(_core.to_host(x), shape) if is_array(x) else None for x in operands]
    for index in np.ndindex(shape):
        yield index, [x if y is None else y[index] for x, y in zip(operands, spread, strict=True)]


class Calling(Engine):
    is_traced = False

    def __init__(self, name: str) -> None:
        super().__init__(name, "cpu")
        self.functions: list[_Function] = []
        self.first_error: Exception | None = None
        self._has_overflowed = False

    def note(self, error: Any, _: Any = None) -> None:
        """Of one point. NumPy calls this too, with a text, for an overflow."""
        if isinstance(error, OverflowError | str):
            self._has_overflowed = True
        elif self.first_error is None:
            self.first_error = error

    def prepared(self, f: Callable[..., Any], coordinates: int) -> Callable[..., Any]:
        self.functions.append(_Function(self, f, coordinates))
        return self.functions[-1]

    def _values(self, f: Callable[..., Any], points: Any, args: Any) -> tuple[Form, Any]:
        with np.errstate(all="ignore", over="call", call=self.note):
            returned = f(*points, *args)
        numbers = _as_numbers(returned, points[0].shape)
        return form_of(returned, numbers), np.array(np.broadcast_arrays(*numbers, points[0])[:-1])

    def _parts(self, f: Any, args: Any, form: Form, parts: range, marks: bool, points: Any) -> Any:
        self._has_overflowed = False
        found, values = self._values(f, points, args)
        if found.numbers != form.numbers or found.is_complex > form.is_complex:
            raise _OtherForm(found._replace(is_complex=found.is_complex or form.is_complex))
        if form.is_complex:
            values = np.stack([values.real, values.imag], 1).reshape(form.parts, -1)
        values = values[parts.start : parts.stop]
        is_lost = ~np.isfinite(values)
        for point in np.flatnonzero(is_lost.any(0)) if marks and self._has_overflowed else ():
            self._has_overflowed = False
            self._values(f, points[:, point : point + 1], args)
            values[is_lost[:, point] & self._has_overflowed, point] = OVERFLOWED
        return values

    def adapt(
        self, f: Callable[..., Any], limits: Sequence[Any], args: Sequence[Any], settings: Settings
    ) -> Outcome:
        form = Form()
        for _ in range(3):
            try:
                return self._adapt(f, (*limits, *args), settings, form)
            except _OtherForm as other:
                (form,) = other.args
        raise NotANumber("tuples of changing length")

    def _adapt(self, f: Any, operands: Any, settings: Settings, form: Form) -> Outcome:
        shape = batch_shape(operands)
        bits = np.empty((*shape, form.parts, 4), np.int64)
        how = SimpleNamespace(**settings._asdict(), **settings.method._asdict(), **form._asdict())
        for index, (a, b, *args) in _members(operands):
            for parts in form.groups():
                how.parts = len(parts)
                call = partial(self._parts, f, args, form, parts, not how.dimensions)
                found = _core.integrate_function(call, how, settings.table, float(a), float(b))
                bits[index][parts.start : parts.stop] = found
        value = np.ascontiguousarray(bits[..., 0]).view(form.dtypes[0])
        error, status, evaluations = np.moveaxis(bits[..., :: 1 + form.is_complex, 1:], -1, 0)
        fields = (value, error.view(float), status.astype(np.int8), evaluations)
        return Outcome(*(np.moveaxis(x, -1, 0).reshape(form.shape(shape)).copy() for x in fields))

    def add_up(self, f: Callable[..., Any], args: Sequence[Any], points: int) -> Any:
        form, totals = Form(), []
        for _, own in _members(args):
            sums = []
            for start in range(0, points, POINTS_AT_ONCE):
                form, values = self._values(
                    f, [np.arange(start, min(start + POINTS_AT_ONCE, points))], own
                )
                sums.append(values.sum(1))
            totals.append(np.sum(sums, 0))
        return np.array(totals).T.reshape(form.shape(batch_shape(args)))
