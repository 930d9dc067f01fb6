"""A result as JSON."""

import json
import os
import time
from pathlib import Path
from typing import Any

from kda.node.audit import timestamp
from kda.node.messages import Job, Loaded


def describe(
    name: str, job: Job, result: dict[str, Any], model: Loaded, dicom: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Add to `Result.to_dict` where the result is from."""
    return result | {
        **source(job.sha256, job.label),
        "name": name,
        "time": timestamp(time.time()),
        "model": {"uid": model.card.uid, "sha256": model.sha256},
        "dicom": dicom,
        "notice": model.card.notice,
    }


def source(sha256: str, label: str) -> dict[str, str]:
    """An input's hash, and its file's name if it has one, which need not be valid UTF-8."""
    name = os.fsencode(json.loads(label)).decode(errors="backslashreplace") if label else sha256
    return {"input": name, "sha256": sha256}


def save(report: dict[str, Any], stem: Path) -> Path:
    """Write `<stem>.json`."""
    path = stem.with_suffix(".json")
    path.write_text(json.dumps(report) + "\n", encoding="ascii")
    return path
