"""Prints one measured figure beside its target."""

import math


def print_figure(
    title: str, value: float, unit: str, least: float = -math.inf, most: float = math.inf
) -> None:
    has_target = most < math.inf or least > -math.inf
    target = f"at most {most:g}" if most < math.inf else f"at least {least:g}"
    missed = "" if least <= value <= most else ", missed"
    space = "" if unit in ("%", "x") else " "
    aside = f" (target {target}{missed})" if has_target else ""
    print(f"- {title}: {value:.4g}{space}{unit}{aside}", flush=True)
