"""The calls that made the stored samples, and that every later version must still answer."""

from dataclasses import replace
from pathlib import Path

from timm.models import register_model
from timm.models.resnet import BasicBlock, ResNet

import kda_models
from kda.card import Decision, Preprocessing
from kda.data import LabelledSet, load_set
from kda_models.augment import Augmentation
from kda_models.loop import Schedule
from kda_models.network import Architecture

EPOCHS = 12
_SCHEDULE = Schedule(epochs=EPOCHS, learning_rate=2e-2, weight_decay=0.05, anneal=True, average=0.1)
# Spelt out, so that a change to a named recipe does not change this call.
RECIPE = kda_models.Recipe(
    name="stored",
    architecture=Architecture(backbone="stored_resnet", scaling="image", mirror=True),
    preprocessing=Preprocessing(locate=False, width=48, height=32, top=0.3, bottom=0.8),
    decision=Decision(cuts=(0.5, 1.5, 2.5, 3.5)),
    augmentation=Augmentation(),
    from_scratch=_SCHEDULE,
    from_model=_SCHEDULE,
    emd_weight=1,
    batch_size=10,
    warm_start=True,
)
NODE = {
    "dicom_port": 0,
    "http_port": 0,
    "locate": False,  # as the model was fitted; the node followed its card before 0.10.0
    "threads": 1,
    "min_free_megabytes": 0,
    "keep_films_days": 10**5,
    "keep_results_days": 10**5,
}


@register_model
def stored_resnet(pretrained=False, in_chans=3, num_classes=0, **_):
    """timm's smallest test network would make a checkpoint of 2 MB."""
    network = ResNet(BasicBlock, (1, 1, 1, 1), num_classes, in_chans, channels=(8, 8, 8, 8))
    network.pretrained_cfg = {"input_size": (in_chans, 32, 48)}
    return network


def adapt(**options):
    """Adapt from the set `site-a` in the working folder to `site-b`."""
    sets = map(_by_relative_paths, ("site-a", "site-b"))
    return kda_models.adapt(*sets, recipe=RECIPE, weights="random", **options)


def _by_relative_paths(name):
    """A run records its images' paths, and these samples are opened in another place."""
    labelled = load_set(Path.cwd() / name)
    samples = (replace(one, path=one.path.relative_to(Path.cwd())) for one in labelled.samples)
    return LabelledSet(labelled.name, tuple(samples), labelled.own_split)
