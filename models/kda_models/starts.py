"""Which weights a run starts from."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import torch

from kda import fingerprints
from kda.card import Lineage
from kda.errors import UsageError
from kda_models.backbones import IMAGENET
from kda_models.device import on_device
from kda_models.methods import METHODS
from kda_models.network import Network
from kda_models.runs import Run, Settings
from kda_models.weights import Trained, bundled_lineage

BUNDLED = "bundled"
SOURCE_STAGE = "source"
_STRAY_SHARE = 0.1
"""Other sets hold stray copies of KneeKL images; in `mexp1`, about one in a hundred is."""
_SAMPLE = 2000


def find_start(
    settings: Settings, source: str | None, target: str | None, images: Sequence[bytes]
) -> tuple[str, Trained | None]:
    """Name and load the starting weights; None where a source model is yet to be trained.

    Args:
        settings: The run's.
        source: The public set that the source is, if any.
        target: The same for the target.
        images: The fingerprints of the target's images.
    """
    method, architecture = METHODS[settings.method], settings.recipe.architecture
    if settings.start:
        start = load_start(settings.start, settings)
        if start.from_bundled and _is_kneekl(target, images):
            raise UsageError(
                "The target is KneeKL, which the starting model has learned from; "
                "give another --source or --start."
            )
        found = start.network.architecture
        plain = replace(found, neck=architecture.neck, conditional=False, surroundings=False)
        if plain != architecture:
            raise UsageError(
                f"The starting model ({found.backbone}) was trained with "
                "another backbone or recipe; use the same for both."
            )
        return settings.start, start

    wanted = method.starts_from_source_model(settings.recipe)
    baseline = settings.method == "source-only" and "target" in settings.sets
    if (wanted or baseline) and settings.weights == IMAGENET and source == "kneekl":
        bundled = Trained.bundled()
        if bundled.network.architecture == architecture and not _is_kneekl(target, images):
            return BUNDLED, bundled
    if wanted:
        return SOURCE_STAGE, None
    torch.manual_seed(settings.seed)
    return settings.weights, Trained(on_device(Network(architecture, settings.weights)), Lineage())


def load_start(name: str, settings: Settings) -> Trained:
    """The bundled model or a finished run's, which must have the classes of the new run."""
    task, classes = Settings.model_fields["task"].default, Settings.model_fields["classes"].default
    if name != BUNDLED:
        earlier = Run.open(name).settings
        task, classes = earlier.task, earlier.classes
    if (task, classes) != (settings.task, settings.classes):
        raise UsageError(
            f"The model {name} has other classes than this set ({', '.join(classes)}); "
            "give a --source or a --start with the same ones, or use `kda train`."
        )
    return Trained.bundled() if name == BUNDLED else Run.open(name).trained()


def digests(settings: Settings) -> dict[str, str]:
    """The SHA-256 of the weights of each run that this one builds on."""
    runs = filter(None, {settings.start, settings.teacher} - {BUNDLED})
    return {name: hashlib.sha256(Run.open(name).weights.read_bytes()).hexdigest() for name in runs}


def _is_kneekl(known: str | None, images: Sequence[bytes]) -> bool:
    """By name, or by content, which also catches a renamed or partial copy."""
    lineage = bundled_lineage()
    seen = lineage.trained + lineage.validated
    sample = images[:: len(images) // _SAMPLE + 1]
    copies = sum(fingerprints.is_among(image, seen) for image in sample)
    return known == "kneekl" or copies > _STRAY_SHARE * len(sample)
