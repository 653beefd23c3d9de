"""The core's 8-bit layers give what the same graph gives in float32."""

import numpy as np
import pytest

from facesig.networks.engines.runner import load_network
from facesig.networks.engines.separable import core_layers
from facesig.networks.graphs.cells import cell_shares
from facesig.networks.graphs.graph import Builder


def layer(add, x, weight, stride=1, group=1, **how):
    how.setdefault("pads", [weight.shape[-1] // 2] * 4)
    levels = np.linspace(-1, 1, len(weight))
    x = add("Conv", x, weight, levels[::-1] / 4, strides=[stride] * 2, group=group, **how)
    return add("PRelu", x, levels.reshape(-1, 1, 1))


def mobile_net(weights, size, blocks, **last):
    """Give a graph with an output for each layer. `last` alters its last depthwise layer."""
    add, width = Builder(), 32
    maps = [layer(add, add("Mul", add("Sub", "x", [127.5]), [1 / 128]), weights(32, 3, 3, 3))]
    for at, (stride, outputs) in enumerate(blocks, 1):
        how = last if at == len(blocks) else {}
        x = layer(add, maps[-1], weights(width, 1, 3, 3), stride, width, **how)
        maps.append(layer(add, x, weights(outputs, width, 1, 1)))
        width = outputs
    return add.graph(["x"], maps).taking(3, *size)


@pytest.fixture
def weights(rng):
    return lambda *shape: rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))


def assert_close(graph, pixels):
    pairs = zip(load_network(graph, int8=True)(pixels), load_network(graph)(pixels), strict=True)
    for found, exact in pairs:
        assert found.shape == exact.shape
        assert (np.linalg.norm(found - exact, axis=1) < 0.06 * np.linalg.norm(exact, axis=1)).all()


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (23, 31), (7, 90)])
def test_every_pixel_of_every_layer_is_close(rng, level, weights, size):
    graph = mobile_net(weights, size, [(1, 64), (2, 192), (2, 64)])
    assert {node.op for node in core_layers(graph).rest(graph).nodes} == {"Transpose"}
    assert_close(graph, rng.uniform(0, 255, (2, 3, *size)).astype(np.float32))


def test_the_core_takes_a_linear_layer_that_is_split_by_cell(rng, level, weights):
    trunk = mobile_net(weights, (6, 6), [(2, 64)])
    add = Builder(trunk)
    last = add("BatchNormalization", trunk.outputs[-1], *rng.uniform(0.5, 2, (4, 64)))
    add("Gemm", add("Flatten", last), weights(128, 576), np.ones(128), transB=1)
    cells = cell_shares(add.graph(["x"], [add.nodes[-1].output]), add.nodes[-1], 3)
    (shares,) = add.inline(cells, last)
    graph = add.graph(["x"], [add("Transpose", shares, perm=[0, 3, 1, 2])])
    assert "MatMul" not in {node.op for node in core_layers(graph).rest(graph).nodes}
    assert_close(graph, rng.uniform(0, 255, (2, 3, 6, 6)).astype(np.float32))


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_no_sum_overflows(level, sign):
    graph = mobile_net(lambda *shape: np.full(shape, sign), (3, 3), [(1, 512), (1, 64)])
    assert_close(graph, np.full((1, 3, 3, 3), 255, np.float32))


@pytest.mark.parametrize(
    ("outputs", "last"),
    [(40, {}), (64, {"pads": [0, 0, 1, 1]}), (64, {"dilations": [2, 2]})],
)
def test_a_block_that_the_core_lacks_stays_in_the_graph(rng, weights, outputs, last):
    graph = mobile_net(weights, (9, 9), [(1, 64), (1, outputs)], **last)
    assert sum(node.op == "Conv" for node in core_layers(graph).rest(graph).nodes) == 2
    assert_close(graph, rng.uniform(0, 255, (1, 3, 9, 9)).astype(np.float32))
