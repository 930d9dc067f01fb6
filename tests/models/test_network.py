from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from kda_models import make_recipe
from kda_models.augment import Augmentation
from kda_models.device import on_device, sent, training_device
from kda_models.knees import Knees
from kda_models.loop import Epoch
from kda_models.material import Material
from kda_models.methods import Contrastive, Corn
from kda_models.methods.base import Batch
from kda_models.network import Network
from kda_models.recipes import FAST
from tests.tiny import RECIPE


def network_of(backbone, weights="random"):
    return Network(replace(FAST.architecture, backbone=backbone), weights).eval()


@pytest.mark.parametrize(
    "backbone",
    ["test_resnet", "test_efficientnet", "test_convnext", "test_vit", "mobilenetv3_small_050"],
)
@torch.no_grad()
def test_any_backbone_answers_and_a_mirrored_knee_gets_the_same_answer(backbone):
    network, images = network_of(backbone), torch.rand(2, 1, 128, 192)

    probabilities, features, activation = network.answer(images)

    assert torch.allclose(probabilities.sum(dim=1), torch.ones(2))
    assert features.shape == (2, network.head.in_features)
    assert activation.shape[:2] == (2, 5)
    assert min(activation.shape[2:]) > 1
    assert torch.allclose(network.answer(images.flip(3))[0], probabilities, atol=1e-5)


@pytest.mark.parametrize(
    ("backbone", "size", "patience"), [("resnet18", 512, 10), ("vgg19", 4096, 15)]
)
@torch.no_grad()
def test_the_paper_recipe_has_the_papers_settings(backbone, size, patience):
    recipe = make_recipe("paper", backbone=backbone)
    schedule = recipe.from_scratch

    features = Network(recipe.architecture, "random")(torch.rand(1, 1, 224, 224))[1]

    assert features.shape == (1, size)
    assert (schedule.learning_rate, schedule.patience, schedule.anneal) == (5e-6, patience, False)
    assert (recipe.batch_size, recipe.emd_weight, recipe.replay) == (32, 0.1, None)
    assert (recipe.contrast.rho, recipe.contrast.weight, recipe.decision.cuts) == (0.1, 0.01, None)


def test_weights_come_from_a_file(tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    save_file(state, tmp_path / "weights.safetensors")

    network = network_of("test_resnet", str(tmp_path / "weights.safetensors"))

    assert torch.equal(network.backbone.layer1[0].conv1.weight, state["layer1.0.conv1.weight"])


def random_knees(count):
    pixels = np.random.default_rng(0).integers(0, 256, (count, 48, 64), np.uint8)
    return Knees(pixels, np.arange(count).repeat(2).reshape(-1, 2), np.arange(count) % 5)


def test_the_contrastive_pass_leaves_the_head_and_batch_norm_alone():
    network, knees = on_device(network_of("test_resnet")), random_knees(16)
    method = Contrastive(network, RECIPE, Material({"source": knees, "target": knees}))
    losses = method.losses(Epoch(0, 1, torch.Generator(training_device()).manual_seed(0), network))
    next(losses), next(losses)
    statistics = network.backbone.bn1.running_mean.clone()

    (contrastive,) = losses
    contrastive.backward()

    assert torch.equal(network.backbone.bn1.running_mean, statistics)
    assert network.head.weight.grad is None
    assert network.backbone.bn1.weight.grad.any()


def test_corn_is_a_binary_question_for_each_grade_reached():
    network = Network(replace(RECIPE.architecture, conditional=True), "random").eval()
    grades = torch.tensor([0, 1, 2, 3, 4, 4])

    logits, features = network(torch.rand(6, 1, 48, 64))
    loss = Corn(network, RECIPE, Material({})).supervised(Batch([], logits, features, grades))

    asked = grades[:, None] >= torch.arange(4)
    odds, passed = network.head(features).diff(dim=1), (grades[:, None] > torch.arange(4)).float()
    expected = torch.nn.functional.binary_cross_entropy_with_logits(odds[asked], passed[asked])
    assert torch.allclose(loss, expected)
    assert torch.allclose(logits.exp().sum(dim=1), torch.ones(6))


def test_one_grade_for_two_knees_means_the_worse():
    class ByBrightness(torch.nn.Module):
        def forward(self, images):
            return 9 * images.mean((2, 3)) * sent(np.arange(5)), images.flatten(1)

    pixels = np.array([10, 200, 90, 30, 50], np.uint8)[:, None, None].repeat(2, axis=1)
    knees = Knees(pixels, np.array([[0, 1], [2, 3], [4, 4]]), np.array([4, 2, 1]))

    assert knees.settled(ByBrightness()).rows.tolist() == [[1, 1], [2, 2], [4, 4]]
    assert knees.figures(np.eye(5)[[0, 4, 2, 1, 1]], FAST.decision)["accuracy"] == 1


def test_a_view_with_no_changes_is_the_image_or_its_mirror():
    images = torch.rand(20, 1, 32, 48)

    views = Augmentation(degrees=0, scale=0, shift=0)(images, torch.Generator().manual_seed(0))

    same, mirrored = (
        (views - one).abs().amax((1, 2, 3)) < 1e-4 for one in (images, images.flip(3))
    )
    assert (same ^ mirrored).all()
    assert 0 < same.sum() < 20


def test_a_tone_curve_keeps_black_white_and_the_order_of_greys():
    ramps = torch.linspace(0, 1, 32)[:, None].expand(20, 1, 32, 48)
    change = Augmentation(degrees=0, scale=0, shift=0, tone=1)

    greys = change(ramps, torch.Generator().manual_seed(0))[:, 0, :, 0]

    assert (greys.diff() > 0).all()
    np.testing.assert_allclose(greys[:, [0, -1]], [[0, 1]] * 20, atol=1e-4)
    assert greys[:, 16].std() > 0.1


def test_zoom_gives_finer_maps_of_the_same_input():
    networks = (Network(replace(RECIPE.architecture, zoom=zoom), "random") for zoom in (1, 2))

    plain, zoomed = (one.eval().answer(torch.rand(2, 1, 64, 96))[2].shape for one in networks)

    assert (plain[2:], zoomed[2:]) == ((2, 3), (4, 6))
