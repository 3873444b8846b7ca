"""Tables, as plain text and as HTML."""

from collections.abc import Sequence

Rows = Sequence[Sequence[str]]


def format_table(rows: Rows, alignment: str) -> str:
    """The first row is the heading. `alignment` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        cells = zip(row, alignment, widths, strict=True)
        lines.append("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
    return "\n".join(lines)


def html_table(rows: Rows, alignment: str, above: str = "") -> str:
    """What goes above the heading is HTML already."""
    from html import escape

    def line(row: Sequence[str], tag: str) -> str:
        sides = ("left" if side == "<" else "right" for side in alignment)
        return "".join(
            f'<{tag} style="text-align: {side}; white-space: pre">{escape(cell)}</{tag}>'
            for cell, side in zip(row, sides, strict=True)
        )

    body = "".join(f"<tr>{line(row, 'td')}</tr>" for row in rows[1:])
    above = above and f'<tr><td colspan="{len(alignment)}">{above}</td></tr>'
    return (
        f"<table><thead>{above}<tr>{line(rows[0], 'th')}</tr></thead><tbody>{body}</tbody></table>"
    )


class Tabular:
    """A result that prints as a table, and that Jupyter shows as one."""

    def _cells(self) -> tuple[Rows, str]:
        """The rows and the alignment."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return format_table(*self._cells())

    def _repr_html_(self) -> str:
        return html_table(*self._cells())


def format_seconds(seconds: float) -> str:
    if seconds == 0:
        return "-"
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"
