import numpy as np
import pytest
from torch import nn

from kda.runtime import Session
from kda_export import graphs


@pytest.mark.parametrize("size", [(32, 48), (33, 47)])
def test_the_folded_stem_gives_the_same_sums(size, monkeypatch):
    network = nn.Sequential(nn.Conv2d(1, 8, 7, 2, 3), nn.ReLU(), nn.Conv2d(8, 2, 1))
    graph = graphs.trace(network, (2, 1, *size), {0: "batch"}, ["out"])
    crops = np.random.default_rng(0).integers(0, 256, (3, *size), np.uint8)

    folded = graphs.quantise(graph, [crops])
    monkeypatch.setattr(graphs, "fold_stems", lambda _: None)
    plain = graphs.quantise(graph, [crops])

    assert "SpaceToDepth" in {node.op_type for node in folded.graph.node}
    one, other = (
        Session(g.SerializeToString(), provider="cpu", threads=1) for g in (folded, plain)
    )
    np.testing.assert_allclose(one(crops)[0], other(crops)[0], atol=1e-6)
