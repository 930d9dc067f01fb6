"""One self-contained HTML page about an evaluation. Needs the `report` extra."""

from kda.extras import needing

with needing("report"):
    from kda.report.columns import check_columns
    from kda.report.page import check_path, write_report
    from kda.report.training import Stage, Training

__all__ = ["Stage", "Training", "check_columns", "check_path", "write_report"]
