"""Prints measured figures, alone beside their targets or in a table."""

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


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:,.0f}"


def print_table(head: list[str], rows: list[list[str]]) -> None:
    """In Markdown."""
    rule = [":--", *["--:"] * (len(head) - 1)]
    lines = [f"| {' | '.join(cells)} |" for cells in [head, rule, *rows]]
    print("", *lines, "", sep="\n", flush=True)
