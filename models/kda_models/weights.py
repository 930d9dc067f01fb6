"""A trained network on disk, with what it fits and what it has seen."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kda import fingerprints
from kda.card import Lineage, TrainingSet
from kda_models import checkpoints
from kda_models.augment import Augmentation
from kda_models.backbones import RANDOM
from kda_models.device import on_device
from kda_models.network import Architecture, Network

BUNDLED_WEIGHTS = Path(__file__).parent / "bundled" / "kneekl.safetensors"


class _Note(BaseModel):
    architecture: Architecture
    lineage: Lineage
    from_bundled: bool = False
    augmentation: Augmentation | None = None


@dataclass(frozen=True)
class Trained:
    """A network, and the images that it and its ancestors have seen.

    Attributes:
        augmentation: Made the views that it last learned from, which its BatchNorm statistics
            describe. None if that is not recorded.
    """

    network: Network
    lineage: Lineage
    from_bundled: bool = False
    augmentation: Augmentation | None = None

    def copy(self, **changes: Any) -> Network:
        """A copy of the network, with these changes to its `Architecture`. New layers are fresh."""
        network = Network(replace(self.network.architecture, **changes), RANDOM)
        network.load_state_dict(self.network.state_dict(), strict=False)
        return on_device(network).eval()

    def taught_by(self, teacher: Trained) -> Trained:
        """The same network, counted as having seen whatever its teacher has."""
        own, other = self.lineage, teacher.lineage
        lineage = Lineage(
            sets=distinct([*other.sets, *own.sets]),
            trained=fingerprints.joined(own.trained, other.trained),
            validated=fingerprints.joined(own.validated, other.validated),
        )
        return replace(
            self, lineage=lineage, from_bundled=self.from_bundled or teacher.from_bundled
        )

    def save(self, path: Path, *, half: bool = False) -> None:
        """Write a safetensors file; with `half`, kernels and matrices as float16."""
        state = {
            name: tensor.half() if half and tensor.ndim > 1 else tensor
            for name, tensor in self.network.state_dict().items()
        }
        note = _Note(
            architecture=self.network.architecture,
            lineage=self.lineage,
            from_bundled=self.from_bundled,
            augmentation=self.augmentation,
        )
        checkpoints.save(path, {"network": state}, note.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Trained:
        """Read such a file onto the training device, with no download."""
        groups, raw = checkpoints.load(path)
        note = _Note.model_validate(raw)
        network = Network(note.architecture, RANDOM)
        network.load_state_dict(groups["network"])
        return cls(on_device(network).eval(), note.lineage, note.from_bundled, note.augmentation)

    @classmethod
    def bundled(cls) -> Trained:
        """The weights of the bundled model."""
        return replace(cls.load(BUNDLED_WEIGHTS), from_bundled=True)


def bundled_lineage() -> Lineage:
    """What the bundled model has seen, without building its network."""
    return _Note.model_validate(checkpoints.load(BUNDLED_WEIGHTS)[1]).lineage


def distinct(sets: Iterable[TrainingSet]) -> tuple[TrainingSet, ...]:
    """Each set once. Private ones of one name are told apart by their size."""
    return tuple({(one.name, one.credit or one.images): one for one in sets}.values())
