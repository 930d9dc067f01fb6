"""The grading network: any timm backbone under one linear layer."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import group_parameters
from torch import Tensor, nn
from torch.nn import functional

from kda.card import GRADES
from kda_models.backbones import create_backbone
from kda_models.necks import NECKS

_COARSE = 0.75


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """What a set of weights fits.

    Attributes:
        backbone: Its name in timm.
        scaling: "image" standardises each image and feeds one channel. "imagenet" feeds three,
            scaled by ImageNet's mean and deviation.
        mirror: Grade the image and its mirror image, and average.
        classes: How many it tells apart.
        neck: A name in `NECKS`: the layers between the backbone and the last one.
        conditional: The differences between neighbouring outputs are the log odds of passing each
            grade, once it is reached, as in CORN.
        zoom: Enlarges the input, so that the backbone looks at it more finely.
        surroundings: A second network of the same kind grades the input's second channel, a wider
            view. Its answer is averaged in, in place of the mirror image's.
    """

    backbone: str
    scaling: Literal["image", "imagenet"]
    mirror: bool
    classes: int = len(GRADES)
    neck: Literal["none", "bottleneck", "gate"] = "none"
    conditional: bool = False
    zoom: float = 1
    surroundings: bool = False


class Network(nn.Module):
    """Takes (N, 1 or 3, H, W) floats from 0 to 1. `weights` is as in `create_backbone`.

    Attributes:
        wide: The network for the surroundings. It learns on its own, and only `answer` asks it.
        coarse: Shrink the input to about half its pixels. It is no part of a stored model.
    """

    _imagenet: Tensor
    coarse = False

    def __init__(self, architecture: Architecture, weights: str) -> None:
        super().__init__()
        self.architecture = architecture
        statistics = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])
        self.register_buffer("_imagenet", statistics[:, :, None, None], persistent=False)
        channels = 1 if architecture.scaling == "image" else 3
        self.backbone = create_backbone(
            architecture.backbone, weights, in_chans=channels, num_classes=0
        )
        config = self.backbone.pretrained_cfg
        self._fixed_size = config["input_size"][1:] if config.get("fixed_input_size") else None
        with torch.no_grad():
            sample = torch.zeros(1, channels, *config["input_size"][1:])
            width = self.backbone.eval()(sample).shape[1]
            self.neck = NECKS[architecture.neck](width)
            width = self.neck.eval()(torch.zeros(1, width)).shape[1]
        self.head = nn.Linear(width, architecture.classes)
        self.wide: Network | None = None
        if architecture.surroundings:
            self.join(Network(replace(architecture, surroundings=False), weights))

    def join(self, wide: Network) -> None:
        """Take on a network for the surroundings."""
        self.architecture, self.wide = replace(self.architecture, surroundings=True), wide

    def stages(self) -> list[list[nn.Parameter]]:
        """The backbone's weights by depth: its stem, then each stage."""
        names = group_parameters(self.backbone, self.backbone.group_matcher(coarse=True))
        return [list(map(self.backbone.get_parameter, stage)) for stage in names.values()]

    def freeze(self, stages: int) -> None:
        """Let all but the first `stages` learn."""
        for depth, weights in enumerate(self.stages()):
            for weight in weights:
                weight.requires_grad_(depth >= stages)

    def draw_back(self, start: Network, share: float) -> None:
        """Keep only this share of the change since `start`. A head of another kind stays."""
        alike = replace(start.architecture, surroundings=False) == self.architecture
        ours, theirs = (self, start) if alike else (self.backbone, start.backbone)
        earlier = theirs.state_dict()
        for name, now in ours.state_dict().items():
            if now.is_floating_point():
                now.lerp_(earlier[name], 1 - share)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the features, both in float32."""
        return self._pool(self._encode(images))

    def answer(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return what the exported file does: probabilities, features and activation maps.

        Surroundings, as a second channel, count in the probabilities alone.
        """
        if images.shape[1] != 2:
            return self._answer(images, self.architecture.mirror)
        joint, around = images[:, :1], images[:, 1:]
        if not self.wide:
            return self.answer(joint)
        probabilities, features, activation = self._answer(joint, mirror=False)
        other = self.wide(around.flip(3))[0].softmax(dim=1)
        return (probabilities + other) / 2, features, activation

    def _answer(self, images: Tensor, mirror: bool) -> tuple[Tensor, Tensor, Tensor]:
        count = images.shape[0]
        encoded = self._encode(torch.cat([images, images.flip(3)]) if mirror else images)
        logits, features = self._pool(encoded)
        probabilities, activation = logits.softmax(dim=1), self._activation(encoded)
        if not mirror:
            return probabilities, features, activation
        return (
            (probabilities[:count] + probabilities[count:]) / 2,
            (features[:count] + features[count:]) / 2,
            (activation[:count] + activation[count:].flip(3)) / 2,
        )

    def _encode(self, images: Tensor) -> Tensor:
        if self._fixed_size:
            images = functional.interpolate(images, tuple(self._fixed_size), mode="bilinear")
        elif (zoom := self.architecture.zoom) != 1:
            images = functional.interpolate(images, scale_factor=zoom, mode="bilinear")
        if self.coarse and not self._fixed_size:
            size = [round(_COARSE * side) for side in images.shape[2:]]
            images = functional.interpolate(images, size, mode="bilinear", antialias=True)
        if self.architecture.scaling == "image":
            images = images - images.mean((2, 3), keepdim=True)
            images = images / (images.square().mean((2, 3), keepdim=True) + 1e-6).sqrt()
        else:
            images = (images - self._imagenet[0]) / self._imagenet[1]
        encoded: Tensor = self.backbone.forward_features(images)
        return encoded

    def _pool(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        features = self.neck(self.backbone.forward_head(encoded)).float()
        logits = self.head(features).float()
        return _chained(logits) if self.architecture.conditional else logits, features

    def _activation(self, encoded: Tensor) -> Tensor:
        """Class activation maps. Behind dense layers, as in VGG, only the features' strength."""
        if encoded.ndim == 3:
            tokens = encoded[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
            side = round(int(tokens.shape[1]) ** 0.5)
            encoded = tokens.unflatten(1, (side if side**2 == tokens.shape[1] else 1, -1))
        elif getattr(self.backbone, "output_fmt", "NCHW") != "NHWC":
            encoded = encoded.permute(0, 2, 3, 1)
        if encoded.shape[3] == self.head.in_features and self.architecture.neck != "bottleneck":
            maps: Tensor = self.neck(encoded.float()) @ self.head.weight.T
            return maps.permute(0, 3, 1, 2)
        return encoded.abs().mean(dim=3)[:, None].repeat(1, self.architecture.classes, 1, 1)


def _chained(outputs: Tensor) -> Tensor:
    """The log probability of passing each lower grade and then stopping."""
    odds = outputs[:, 1:] - outputs[:, :-1]
    reached = functional.pad(-functional.softplus(-odds).cumsum(dim=1), (1, 0))
    return reached + functional.pad(-functional.softplus(odds), (0, 1))
