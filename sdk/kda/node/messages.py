"""What the node and its grading process say to each other, as lines of JSON."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from kda.card import Card

SUFFIXES = (".json", ".sr.dcm", ".sc.dcm")


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Setup(_Message):
    """The first line: the settings that grading needs."""

    threads: int
    locate: bool
    provider: str | None
    max_bytes: int
    max_pixels: int


class Job(_Message):
    """One film to grade.

    Attributes:
        label: A watched file's name as JSON, else "".
        replaced: As from `Queue.replaced`.
        follows: As in `kda.dicom_out.objects.build`.
        stem: Where to write, before the suffix.
        patient: Give no result if the film looks cut short, as it may still be growing.
    """

    film: Path
    sha256: str
    label: str
    replaced: str = ""
    follows: str = ""
    stem: Path
    patient: bool


class Request(_Message):
    """Load a model (None is the bundled one), and grade with it if there is a job."""

    number: int
    model: Path | None
    job: Job | None


class Outcome(_Message):
    """A result whose files are on disk. Its fields are those of the table `results`.

    `exposure` is the name under which a state from before 0.7.0 would hold it. `image` and
    `content` are as in `kda.dicom_out.objects.Objects`.
    """

    name: str
    suffixes: tuple[str, ...]
    report: dict[str, Any]
    scanner: str = ""
    shifts: bytes = b""
    exposure: str = ""
    image: str = ""
    content: str = ""


class Loaded(_Message):
    """A model that has passed its self-test."""

    sha256: str
    card: Card


class Reply(_Message):
    """The answer to the request of the same number.

    Attributes:
        answer: "own" for one of kda's own objects, "incomplete" for a patient job's short film.
        fault: Whose fault it is that there is no answer.
    """

    number: int
    answer: Loaded | Outcome | Literal["own", "incomplete"] | None = None
    fault: Literal["film", "model", "setup", "disk"] | None = None
    text: str = ""
