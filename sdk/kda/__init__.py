"""Grade knee radiographs with one ONNX file, offline, and measure how well that works."""

import os
from typing import TYPE_CHECKING

from kda.errors import DataError, KdaError, ModelError, RunError, SetupError, UsageError
from kda.lazy import on_first_use

if TYPE_CHECKING:
    from kda.calibration import Calibration, calibrate
    from kda.card import Card
    from kda.evaluation import Evaluation, evaluate
    from kda.grader import Grader
    from kda.results import Knee, Result

__all__ = [
    "Calibration",
    "Card",
    "DataError",
    "Evaluation",
    "Grader",
    "KdaError",
    "Knee",
    "ModelError",
    "Result",
    "RunError",
    "SetupError",
    "UsageError",
    "calibrate",
    "evaluate",
]

# onnxruntime reports to its maker as it starts, before its own switch for that can be called.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# So that a command loads only the libraries that it needs.
__getattr__ = on_first_use(
    __name__,
    calibration="Calibration calibrate",
    card="Card",
    evaluation="Evaluation evaluate",
    grader="Grader",
    results="Knee Result",
)
