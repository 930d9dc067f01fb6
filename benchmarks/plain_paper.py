"""The baseline for adapting: the knee paper's method and recipe as a plain PyTorch loop.

Each image is decoded and augmented in Python whenever it is used, and the network runs in float32.
The settings, the losses and the screening are kda's own, so only the loop differs.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from plain_script import DEVIATION, MEAN, SIDE
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from kda import metrics
from kda.data import load_set
from kda.parallel import usable_cpus
from kda_models.backbones import create_backbone
from kda_models.losses import FeatureBank, classification_loss
from kda_models.recipes import PAPER
from kda_models.screening import screen
from kda_models.training import SEED

CLASSES = PAPER.architecture.classes
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def transform(augmented):
    reach = PAPER.augmentation
    zoom = 1 - reach.scale, 1 + reach.scale
    changes = [
        transforms.RandomHorizontalFlip(),
        transforms.RandomAffine(reach.degrees, (reach.shift, reach.shift), zoom),
    ]
    return transforms.Compose(
        [
            transforms.Resize((SIDE, SIDE)),
            *(changes if augmented else []),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, DEVIATION),
        ]
    )


class Images(Dataset):
    """ImageFolder for a list of samples. Its own loader would turn 16-bit files white."""

    def __init__(self, samples, augmented):
        self._samples, self._transform = samples, transform(augmented)

    def __len__(self):
        return len(self._samples)

    def __getitem__(self, index):
        sample = self._samples[index]
        image = Image.fromarray(cv2.imread(str(sample.path), cv2.IMREAD_GRAYSCALE))
        return self._transform(image.convert("RGB")), sample.grade


def batches(samples, *, training):
    images = Images(samples, augmented=training)
    loader = DataLoader(images, PAPER.batch_size, shuffle=training, num_workers=usable_cpus())
    for batch, grades in loader:
        yield batch.to(DEVICE), grades.to(DEVICE)


@torch.no_grad()
def embed(network, samples):
    """The probabilities, features and grades of the plain images."""
    backbone, head = network.eval()
    features = torch.cat([backbone(batch) for batch, _ in batches(samples, training=False)])
    answers = head(features).softmax(dim=1), features
    return *(one.double().cpu().numpy() for one in answers), np.array([s.grade for s in samples])


def losses(network, source, target):
    """One epoch: both sets shuffled together, then the screened source against the target."""
    network.train()
    for batch, grades in batches(source + target, training=True):
        yield classification_loss(network(batch), grades, PAPER.emd_weight)
    contrast = PAPER.contrast
    _, features, grades = embed(network, target)
    chosen = screen(
        *embed(network, source), features, grades, rho=contrast.rho, core_ratio=contrast.core_ratio
    ).selected
    bank = FeatureBank(
        torch.from_numpy(features).float().to(DEVICE),
        torch.from_numpy(grades).to(DEVICE),
        classes=CLASSES,
        alpha=contrast.alpha,
        temperature=contrast.temperature,
    )
    for batch, grades in batches([source[at] for at in chosen], training=True):
        yield contrast.weight * bank.loss(network[0](batch), grades)


def adapt(source, target, weights, log):
    """Train until the recipe's patience runs out, adding each epoch's validation QWK to `log`."""
    torch.manual_seed(SEED)
    source, target, schedule = load_set(source), load_set(target), PAPER.from_scratch
    backbone = create_backbone(PAPER.architecture.backbone, weights, num_classes=0)
    head = torch.nn.Linear(backbone.num_features, CLASSES)
    network = torch.nn.Sequential(backbone, head).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), schedule.learning_rate)
    scores = []
    while len(scores) < schedule.epochs:
        for loss in losses(network, source.select("train"), target.select("train")):
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        probabilities, _, grades = embed(network, target.select("val"))
        confusion = metrics.confusion_matrix(grades, probabilities.argmax(axis=1), CLASSES)
        scores.append(float(metrics.qwk(confusion)))
        with Path(log).open("a") as file:
            print(json.dumps({"qwk": scores[-1]}), file=file)
        if len(scores) - 1 - np.argmax(scores) >= schedule.patience:
            return
