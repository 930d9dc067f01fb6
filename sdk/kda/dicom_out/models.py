"""Which models' results can be written as DICOM."""

from kda.card import Card
from kda.errors import ModelError


def require_knee_model(card: Card) -> None:
    """Raise `ModelError` for any other model, whose classes would be filed as KL grades."""
    if card.task != "knee":
        raise ModelError(
            f"The model's task is '{card.task}', but the edge node and DICOM results hold KL "
            "grades of knees; use a knee model, or plain `kda grade`."
        )
