"""The Python objects that C uses, by their names in csrc/python/hooks.h."""

from __future__ import annotations

import importlib
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum import _core

if TYPE_CHECKING:
    from collections.abc import Callable

# Each is imported when it is first asked for. An entry with no name is the module itself.
_HOOKS = {
    "AS_ARRAY": "gpunum._core:as_array",
    "AS_WRITTEN": "gpunum._loops.as_written:prepare",
    "AXIS_ERROR": "numpy.exceptions:AxisError",
    "CALLBACK": "gpunum._convert.implicit:callback",
    "CALLEE": "gpunum._convert.callees:verdict_on",
    "CHECK_NOT_TRACED": "gpunum._trace.context:check_not_traced",
    "COPY_CHANGES": "gpunum._session.sharing:copy_changes",
    "DASK_JOBS": "gpunum._dask:",
    "DEVICE_ARRAY": "gpunum._array.device_array:DeviceArray",
    "ERRSTATE": "numpy._core.umath:_extobj_contextvar",
    "ERRSTATE_RAISES": "gpunum._hooks:errstate_raises",
    "EXPLAIN_LOOP": "gpunum._loops.variants:explain",
    "FROM_DLPACK": "numpy:from_dlpack",
    "IN_ORDER": "gpunum._loops.ordered:FUNCTIONS",
    "IS_LIBRARY": "gpunum._lines:is_library",
    "KIND_OF_TYPE": "gpunum._convert.kinds:kind_of",
    "MAY_BE_SHARED": "gpunum._session.sharing:may_be_shared",
    "NOTE_COMPILED_LOOP": "gpunum._interop.report:note_compiled_loop",
    "NOTE_LOOP": "gpunum._interop.report:note_loop",
    "NOTE_NO_KERNEL": "gpunum._interop.report:note_no_kernel",
    "NOTE_OTHER_CODE": "gpunum._interop.report:note_other_code",
    "NOTE_SLOW_LOOP": "gpunum._interop.report:note_slow_loop",
    "NUMPY": "numpy:",
    "OPERATOR": "operator:",
    "COMPILE_KERNEL": "gpunum._loops.kernels:kernel_for",
    "COMPILE_LOOP": "gpunum._loops.variants:variant_for",
    "PROGRAM": "gpunum._compile:program_for",
    "PROGRESS_BAR": "gpunum._progress:Bar",
    "READ_INTERFACE": "gpunum._exchange:read_interface",
    "REFUSE_EXTRAS": "gpunum._plain:refuse_extras",
    "REFUSE_NUMBERS": "gpunum._trace.context:refuse_numbers",
    "REPEAT": "itertools:repeat",
    "RESOLVE_UFUNC": "gpunum._numpy.ufuncs:resolve_for_c",
    "SAVE_FOR_UNDO": "gpunum._session.undo:save",
    "SELECTION": "gpunum._array.selection:Selection",
    "SHARES_MEMORY": "numpy:shares_memory",
    "SILENCE_SCIPY": "gpunum._hooks:silence_scipy",
    "SMALL_STEP": "gpunum._session.small:step",
    "STAGES": "gpunum._compile.stages:stages_for",
    "TRACED": "gpunum._array.traced:Traced",
    "TRACED_JOBS": "gpunum._array.jobs:",
    "WEIGHTS": "gpunum._ir.operations:WEIGHTS",
    "WHERE": "gpunum._array.selection:WHERE",
}


def find(hook: str) -> Any:
    module, _, name = _HOOKS[hook].partition(":")
    imported = importlib.import_module(module)
    return getattr(imported, name) if name else imported


def import_all() -> None:
    for hook in _HOOKS.keys() - {"DASK_JOBS"}:
        find(hook)


def errstate_raises() -> bool:
    return not {*np.geterr().values()} <= {"ignore", "warn"}


def silence_scipy() -> Callable[[], Any] | None:
    """SciPy's loops raise and warn from inside, but only on the thread that set its errstate.
    Returns what restores that, if it had to be changed."""
    special = sys.modules["scipy.special"]
    heeded = {kind for kind, action in special.geterr().items() if action != "ignore"}
    if heeded <= {"memory"}:  # which is its default, and which our loops cannot run out of
        return None
    return partial(special.seterr, **special.seterr(all="ignore"))


_core.set_hook_finder(find)
