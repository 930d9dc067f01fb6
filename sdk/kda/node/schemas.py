"""The OpenAPI description of a result."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class Knee(BaseModel):
    """One knee. A result that an earlier release stored has only the required fields."""

    grade: int | None = Field(description="Kellgren-Lawrence, 0 to 4; null if refused.")
    label: str | None = Field(None, description="The grade's name.")
    probabilities: list[float] | None
    severity: float | None = Field(None, description="The mean grade under the probabilities.")
    p_definite: float | None = Field(None, description="The probability of KL 2 or more.")
    grade_range: tuple[int, int] | None = Field(
        None, description="The lowest and highest candidate; null if the model is not calibrated."
    )
    candidates: list[int] | None = Field(None, description="The grades that it may truly have.")
    needs_review: bool | None = Field(None, description="Whether they leave a doubt that matters.")
    side: Literal["left", "right", "unknown"]
    box: tuple[int, int, int, int] = Field(description="x0, y0, x1, y1 in the input's pixels.")
    reason: str | None


class Result(BaseModel):
    """The outcome for one input."""

    input: str
    status: Literal["graded", "refused", "error"]
    reason: str | None
    knees: list[Knee]
    name: str = Field(description="The stem of the result's files in the out folder.")
    time: str
    sha256: str = Field(description="Of the input.")
    model: dict[Literal["uid", "sha256"], str]
    dicom: dict[Literal["study", "source", "report", "capture", "reason"], str | None] | None
    notice: str


FILE_BODY = {
    "requestBody": {
        "required": True,
        "description": "One DICOM, PNG, JPEG, TIFF or BMP file.",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": Result, "description": "Graded or refused, as `status` says."},
    202: {"description": "Stored, and still queued. Ask again at the `Location` header."},
    401: {"description": "The node has a token; send it as `Authorization: Bearer`."},
    422: {"description": "The input is one of kda's own results."},
}
RESULT_ANSWERS = _ANSWERS | {404: {"description": "Unknown or expired."}}
GRADE_ANSWERS = _ANSWERS | {
    413: {"description": "The input is too large."},
    415: {"description": "The body is a multipart form."},
    503: {"description": "The queue is full; try again later."},
    507: {"description": "The disk is full; try again later."},
}
