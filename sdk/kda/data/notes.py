"""What `kda data add` was told about a set, kept in its folder so that it need not be repeated."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from kda.card import Task
from kda.errors import DataError
from kda.files import is_file

NOTE_NAME = ".kda-set.json"


class Note(BaseModel):
    """How to read a stored set.

    Attributes:
        task: Its kind of labels. None leaves that to their names.
        ungraded: Whether any image has no label.
    """

    task: Task | None = None
    ungraded: bool = False


def read_note(folder: Path) -> Note:
    """The note in `folder`, or one that says nothing."""
    path = folder / NOTE_NAME
    if not is_file(path):
        return Note()
    try:
        return Note.model_validate_json(path.read_bytes())
    except ValidationError:
        raise DataError(f"{path} is damaged; delete the set's folder, and add it again.") from None
