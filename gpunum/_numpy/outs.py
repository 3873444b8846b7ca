"""`out=`, for the rules that leave it to their caller."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpunum._core import Value
from gpunum._numpy import writes
from gpunum._numpy.arguments import Arguments, Keywords, Out
from gpunum._numpy.registry import Rule
from gpunum._trace.context import unsupported


def unpacked(keywords: dict[str, Any]) -> Keywords:
    """Of a ufunc's call, in which NumPy has put even one `out` in a tuple."""
    if len(keywords.get("out", ())) == 1:
        (keywords["out"],) = keywords["out"]
    return keywords


def split(rule: Rule, arguments: Arguments, keywords: Keywords) -> tuple[Any, Arguments, Keywords]:
    """The `out` that the caller must write to or None, and the call's other arguments."""
    if rule.out is None or ("out" not in keywords and len(arguments) <= rule.signature.places):
        return None, arguments, keywords
    arguments, keywords = rule.signature.named(arguments, keywords)
    others = dict(keywords)
    if type(out := others.pop("out", None)) is tuple:
        raise unsupported(f"{rule.name} with several outs", "Use the results that it returns.")
    return out, arguments, others


def result_for(rule: Rule, out: Out, arguments: Arguments, keywords: Keywords) -> Value:
    """What the function would put in that `out`. A rule that has such a parameter is shown it."""
    shown = {"out": out} if "out" in rule.signature.kinds else {}
    result: Value = rule.result(arguments, {**keywords, **shown})
    if rule.out is not None and rule.out != "ufunc":
        writes.fitting(result, out, rule.name)
        if not np.can_cast(result.dtype, out.dtype, rule.out):
            raise unsupported(f"{rule.name} of {result.dtype} with an out of {out.dtype}")
    return result


def record(rule: Rule, arguments: Arguments, keywords: Keywords) -> Any:
    """One step, with its write."""
    if rule.out is not None:
        out, arguments, keywords = split(rule, arguments, keywords)
        if out is not None:
            return writes.overwrite(out, result_for(rule, writes.traced(out), arguments, keywords))
    return rule.result(arguments, keywords)
