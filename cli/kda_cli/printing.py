"""Results as people read them, on stdout."""

import sys
from collections.abc import Iterable, Sequence


def figure(value: float | None) -> str:
    """A metric to three places."""
    return "undefined" if value is None else f"{value:.3f}"


def plain(text: str) -> str:
    """Users' text with control characters spelt out, so that it cannot drive the terminal."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column names the rows. No cell is read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [
        Column(plain(name), justify="right" if index else "left", overflow="fold")
        for index, name in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(plain, row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)
