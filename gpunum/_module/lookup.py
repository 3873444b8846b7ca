"""Finds a module's kernel by the name in its source, and all that can be known of its types."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from gpunum import _core
from gpunum._module import parameters
from gpunum._module.code import architecture_of, gpu_if_any, readable
from gpunum._module.parameters import Kind
from gpunum._module.source import Source

if TYPE_CHECKING:
    from collections.abc import Iterable

    from gpunum._module.code import Code
    from gpunum._module.parameters import Parameters

# A name goes into source, where it must not be able to end an expression or start a comment.
NAME = re.compile(r"[\w$]+(::[\w$]+)*(<[\w:<>,*&+\-.()\[\] ]*>)?")


def named(name: str, mangled_names: Iterable[str]) -> list[str]:
    if not isinstance(name, str):
        raise TypeError(f"a name is a string, not {name!r}")
    wanted = name.replace(" ", "")
    return sorted(
        each for each in mangled_names if wanted in (each, readable(each).replace(" ", ""))
    )


def kernel_names(code: Code) -> list[str]:
    names = {readable(each) for each in code.kernels()}
    if isinstance(code.content, Source):
        names |= {f"{name}<...>" for name in code.content.declared_templates()}
    return sorted(names)


def _candidates(code: Code, name: str) -> list[str]:
    if found := named(name, code.kernels()):
        return found
    source = code.content
    if isinstance(source, Source) and NAME.fullmatch(name) and name.endswith(">"):
        stem = name.partition("<")[0].rpartition(":")[2]
        if source.mentions(stem):
            return [code.instantiate(source, name)]
    names = kernel_names(code)
    listing = f"Its kernels are: {', '.join(names)}" if names else "It has no __global__ function"
    raise ValueError(f"{code.title} has no kernel {name!r}. {listing}.")


def _known_parameters(code: Code, mangled: str, overloaded: bool) -> Parameters | None:
    _, listed = _core.demangle(mangled)
    known = None if listed is None else parameters.parse(listed)
    source = code.content
    if not isinstance(source, Source):
        return known
    name = readable(mangled)
    if known is None or any(each.kind == Kind.STRUCT for each in known):
        as_asked = {value: key for key, value in code.instances.items()}.get(mangled, name)
        function_type = f"void({listed})" if overloaded else f"decltype({as_asked})"
        if answer := source.probe(architecture_of(gpu_if_any()), function_type):
            known = parameters.from_probe(*answer)
    stem = name.partition("<")[0].rpartition(":")[2]
    declarations = {text for each, text in source.declared_kernels() if each == stem}
    if known is None or overloaded or len(declarations) != 1:
        return known
    return parameters.with_names(known, *declarations)


def find_kernel(code: Code, name: str, signature: str | None) -> tuple[str, Parameters | None]:
    """Its mangled name, and its parameters unless it has no types."""
    candidates = _candidates(code, name)
    known = {each: _known_parameters(code, each, len(candidates) > 1) for each in candidates}
    fitting = known
    if signature is not None:
        if not isinstance(signature, str):
            raise TypeError(f'signature= is a string such as "float*, int", not {signature!r}')
        merged = {each: parameters.with_signature(known[each], signature) for each in known}
        fitting = {each: merged[each] for each in merged if merged[each] is not None}
    if len(fitting) == 1:
        return next(iter(fitting.items()))
    choices = " or ".join(f"({parameters.spell(each or ())})" for each in known.values())
    if fitting:
        raise ValueError(f"{name} is overloaded. Choose with signature=: it takes {choices}.")
    raise ValueError(f"{name} takes {choices}, not ({signature}). Correct signature=, or drop it.")
