"""kda's MCC, DANN and C-JDA beside skada's: python benchmarks/skada_peer.py SOURCE TARGET

SOURCE and TARGET are `amazon` and `webcam` from outside_sets.py; `pip install "skada[deep]"` first.
Both sides train ImageNet's ResNet-18 at 128 px by SGD, on the same number of batches of 32 + 32,
and score the target's test split. Times are of training alone. Run it on an idle machine.
"""

import contextlib
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np
import skada.deep
import torch

import kda
import kda_export
import kda_models
from kda.data import load_set
from kda_models.backbones import IMAGENET
from kda_models.knees import load_knees
from kda_models.network import Network
from kda_models.progress import console
from kda_models.recipes import for_task

EPOCHS = 2
RATE = 0.003
BATCH = 32
RECIPE = kda_models.make_recipe("paper", size=128)


class Peer(torch.nn.Module):
    """kda's network in the form that skada asks for."""

    def __init__(self, architecture):
        super().__init__()
        self.network = Network(architecture, IMAGENET)

    def forward(self, images, sample_weight=None):
        return self.network(images)[0]


def load_pair(paths):
    return [load_set(path, task="classes") for path in paths]


def their_run(method, source, target):
    """Accuracy, and images passed forward per second."""
    recipe = for_task(RECIPE, "classes", len(source.classes), colour=True)
    known, unknown, test = (
        load_knees(labelled.select(split), recipe.preprocessing, split, "classes")
        for labelled, split in ((source, "train"), (target, "train"), (target, "test"))
    )
    torch.manual_seed(0)
    model = Peer(recipe.architecture)
    options = {"layer_name": "network.backbone.global_pool", "batch_size": BATCH, "verbose": 0}
    options |= {"max_epochs": EPOCHS, "train_split": None, "lr": RATE, "optimizer__momentum": 0.9}
    if method == "mcc":
        peer = skada.deep.MCC(model, T=2.5, **options)
    else:
        # skada 0.6's own domain classifier ends in a softmax over one output, and never learns.
        adversary = skada.deep.modules.DomainClassifier(model.network.head.in_features)
        adversary.classifier[-1] = torch.nn.Sigmoid()
        peer = skada.deep.DANN(model, domain_classifier=adversary, **options)
    images = torch.cat([known.images(), unknown.images()]).contiguous().cpu().numpy()
    labels = np.concatenate([known.grades, np.full(len(unknown), -1)])
    started = time.perf_counter()
    peer.fit(images, labels, sample_domain=np.where(labels < 0, -1, 1))
    speed = EPOCHS * (len(known) // BATCH) * 2 * BATCH / (time.perf_counter() - started)
    with torch.no_grad():
        answers = model.eval()(test.images().cpu()).argmax(dim=1).numpy()
    return (answers == test.grades).mean(), speed


def our_run(method, source, target):
    """The same, through the exported file."""
    images = len(source.select("train")) // BATCH * BATCH
    schedule = replace(RECIPE.alignment.schedule, epochs=EPOCHS)
    alignment = replace(RECIPE.alignment, schedule=schedule, warm_up=0, images=images)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run = kda_models.adapt(
            source, target, method=method, recipe=replace(RECIPE, alignment=alignment)
        )
        accuracy = kda.evaluate(target, kda_export.export(run).path, split="test").accuracy
        views = 3 if method == "cjda" else 2
        return accuracy, EPOCHS * images * views / sum(epoch["seconds"] for epoch in run.log)


if __name__ == "__main__":
    console.quiet = True
    sets = load_pair(sys.argv[1:3])
    theirs = {method: their_run(method, *sets) for method in ("mcc", "dann")}
    print("| Method | kda accuracy | skada accuracy | kda images/s | skada images/s | Ratio |")
    for method in ("mcc", "dann", "cjda"):
        accuracy, speed = our_run(method, *sets)
        peer_accuracy, peer_speed = theirs.get(method, theirs["dann"])
        print(
            f"| {method} | {accuracy:.3f} | {peer_accuracy:.3f} | {speed:.0f} | {peer_speed:.0f} "
            f"| {speed / peer_speed:.1f}x |",
            flush=True,
        )
