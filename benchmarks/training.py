"""Time training beside a plain PyTorch loop, in one run: python benchmarks/training.py

Both train ResNet-18 at 224 px on the same KneeKL images, with the paper's augmentation, on CUDA if
there is any. The plain loop decodes and augments each image in Python, with a worker for each CPU,
and computes in float32. kda's epoch includes a small validation, but not its checkpoint.
Run it on an idle machine.
"""

import tempfile
import time
from contextlib import chdir
from dataclasses import replace

import torch
import torchvision
from plain_paper import DEVICE, transform

import kda_models
from kda.data import load_set
from kda.parallel import usable_cpus
from kda_models.progress import console

IMAGES = 5120 if DEVICE == "cuda" else 640


def plain_loop(folder):
    """Images per second, after two batches to warm up."""
    images = torchvision.datasets.ImageFolder(folder, transform(augmented=True))
    network = torchvision.models.resnet18(num_classes=5).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), 5e-6)
    loader = torch.utils.data.DataLoader(images, 32, shuffle=True, num_workers=usable_cpus())
    times = []
    for batch, grades in loader:
        loss = torch.nn.functional.cross_entropy(network(batch.to(DEVICE)), grades.to(DEVICE))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()
        times.append(time.perf_counter())
        if len(times) == IMAGES // 32 + 2:
            return IMAGES / (times[-1] - times[1])
    raise SystemExit("The set is too small.")


def kda_loop(kneekl):
    """Images per second in the second epoch."""
    train = kneekl.select("train")
    samples = train[:: len(train) // IMAGES][:IMAGES] + kneekl.select("val")[::52]
    recipe = kda_models.make_recipe("paper", epochs=2)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        console.quiet = True
        run = kda_models.train(replace(kneekl, samples=samples), recipe=recipe, weights="random")
        return IMAGES / run.log[1]["seconds"]


if __name__ == "__main__":
    kneekl = load_set("kneekl")
    slow = plain_loop(kneekl.select("train")[0].path.parents[1])  # first: kda tunes the allocator
    fast = kda_loop(kneekl)
    print(f"Training: kda {fast:.0f} images/s, plain {slow:.0f} images/s, {fast / slow:.1f}x")
