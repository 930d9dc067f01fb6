"""Progress bars and messages, on stderr."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Set `console.quiet = True` to train in silence."""


def progress_bar() -> Progress:
    """A bar with the time left. It shows only in a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=600,
        disable=console.quiet or not console.is_terminal,
    )


def tracked[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield the items under a progress bar."""
    with progress_bar() as bar:
        yield from bar.track(items, total, description=description)
