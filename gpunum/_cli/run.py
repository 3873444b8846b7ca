"""`python -m gpunum run`: as `python`, with the script fused."""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import linecache
import pkgutil
import sys
import types
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpunum import _hooks
from gpunum._convert.source import parsed
from gpunum._lines import without_our_frames
from gpunum._profile import Report, recording_into
from gpunum._session.statements import Statements

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

PROGRAM = "python -m gpunum run"


def _refuse(text: str, status: int) -> SystemExit:
    print(f"{PROGRAM}: {text}", file=sys.stderr)
    return SystemExit(status)


def _main_for(spec: ModuleSpec) -> tuple[types.ModuleType, str | None]:
    main = types.ModuleType("__main__")
    vars(main).update(
        __file__=spec.origin,
        __cached__=getattr(spec, "cached", None),
        __loader__=spec.loader,
        __package__=spec.parent,
        __spec__=spec,
    )
    loader: Any = spec.loader
    return main, loader.get_source(spec.name)


def _find_module(name: str) -> tuple[types.ModuleType, str | None]:
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError) as error:
        raise _refuse(f"{error}", 1) from None
    if spec is None:
        raise _refuse(f"No module named {name}", 1)
    if spec.submodule_search_locations is not None:
        return _find_module(f"{name}.__main__")
    sys.argv[0] = str(spec.origin)
    return _main_for(spec)


def _put_first(folder: Path) -> None:
    """In place of the working folder, which `python -m` has put there."""
    if sys.flags.safe_path:
        return
    hidden = {x.name for x in pkgutil.iter_modules([str(folder)])} & sys.stdlib_module_names
    if hidden:
        _hooks.import_all()  # while the standard library's modules of those names can be found
    sys.path[0] = str(folder)
    for name in hidden:  # so that the script finds its own
        origin = getattr(getattr(sys.modules.get(name), "__spec__", None), "origin", None)
        if origin not in (None, "built-in", "frozen"):
            del sys.modules[name]


def _find_script(script: str) -> tuple[types.ModuleType, str | bytes | None]:
    path = Path(script).absolute()
    if finder := pkgutil.get_importer(str(path)):  # a folder or a zip file
        if not (spec := finder.find_spec("__main__")):
            raise _refuse(f"can't find '__main__' module in {str(path)!r}", 1)
        sys.path[: not sys.flags.safe_path] = [str(path)]
        return _main_for(spec)
    try:
        text = path.read_bytes()
    except OSError as error:
        raise _refuse(
            f"can't open file {str(path)!r}: [Errno {error.errno}] {error.strerror}", 2
        ) from None
    _put_first(path.resolve().parent)
    main = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", str(path))
    vars(main).update(__file__=str(path), __cached__=None, __loader__=loader)
    return main, text


def _print_as_python_would() -> None:
    """The exception goes on to the interpreter, which also knows how to exit after Ctrl-C."""
    hook = sys.excepthook

    def trimmed(kind: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook = hook
        traceback = error.__traceback__
        while traceback and traceback.tb_frame.f_globals.get("__name__") == "runpy":
            traceback = traceback.tb_next
        while traceback and traceback.tb_frame.f_globals.get("__package__") == "gpunum":
            traceback = traceback.tb_next
        error.__traceback__ = sys.last_traceback = traceback = without_our_frames(traceback)
        seen, each = {id(error)}, error.__cause__ or error.__context__
        while each and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = without_our_frames(each.__traceback__)
            each = each.__cause__ or each.__context__
        hook(kind, error, traceback)

    sys.excepthook = trimmed


def _execute(main: types.ModuleType, text: str | bytes | None) -> None:
    names, file = vars(main), str(main.__file__)
    if sys.version_info < (3, 14):
        names["__annotations__"] = {}
    if sys.version_info >= (3, 15):
        del names["__cached__"]
    names["__builtins__"] = builtins
    sys.modules["gpunum.__main__"], sys.modules["__main__"] = sys.modules["__main__"], main
    if text is None:
        exec(names["__loader__"].get_code(names["__spec__"].name), names)
        return
    original = compile(text, file, "exec", dont_inherit=True)
    linecache.getlines(file, names)  # as it is now, since it may be edited during a long run
    Statements(parsed(text, file), original, names).run(Path(file).name, names)


def run(target: str, is_module: bool, arguments: list[str], has_report: bool) -> None:
    sys.argv[:] = ["-m" if is_module else target, *arguments]
    with ExitStack() as stack:
        if has_report:
            report = Report()
            stack.callback(lambda: print(f"\n{report}", file=sys.__stderr__))
            stack.callback(lambda: sys.stdout and not sys.stdout.closed and sys.stdout.flush())
            stack.enter_context(recording_into(report))
        try:
            _execute(*(_find_module(target) if is_module else _find_script(target)))
        except BaseException as error:
            if not isinstance(error, SystemExit):
                _print_as_python_would()
            raise
