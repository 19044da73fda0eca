"""Markdown tables."""

from collections.abc import Sequence


def format_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def format_table(rows: Sequence[Sequence[str]], is_aligned: bool = True) -> str:
    """Format `rows`, of which the first is the header. Aligned columns are readable in a terminal too."""
    widths = [max(map(len, column)) if is_aligned else 1 for column in zip(*rows, strict=True)]
    header, *body = rows
    separator = ["-" * width for width in widths]
    return "\n".join(format_row(list(map(str.ljust, row, widths))) for row in [header, separator, *body])
