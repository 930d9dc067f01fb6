"""How large a table may be."""

from pathlib import Path

from kda.errors import DataError

MAX_TABLE_BYTES = 500_000_000
MAX_WORKBOOK_UNPACKED_BYTES = 2_000_000_000
MAX_TABLE_ROWS = 1_000_000
MAX_TABLE_CELLS = 30_000_000
MAX_LINE_LENGTH = 100_000
HEADER_SEARCH_ROWS = 100


def check_limit(table: Path, amount: int, limit: int, unit: str) -> None:
    """Raise `DataError` if a table's `amount` of something is over the limit."""
    if amount > limit:
        raise DataError(
            f"{table} is over the limit of {limit:,} {unit} for a table; "
            "copy only the rows and columns of the set into a new one."
        )
