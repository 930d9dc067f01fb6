"""Turn a run into one self-contained ONNX file. Needs the `train` extra."""

from kda.extras import needing

with needing("train"):
    from kda_export.grader import Export, export
    from kda_export.study import compare

__all__ = ["Export", "compare", "export"]
