import numpy as np
import pytest
from all_pairs import SKEWED, SQUARE, points

import mdopt

torch = pytest.importorskip("torch")
pytest.importorskip("mdopt.torch")

EDGES = np.linspace(0.1, 1.5, 6)
TERMS = {
    "histogram": lambda x: mdopt.torch.pair_histogram(x, SKEWED, EDGES),
    "partials": lambda x: mdopt.torch.pair_histogram(
        x, torch.tensor(SKEWED), torch.tensor(EDGES), weights=torch.arange(6.0), species=torch.arange(6) % 2
    ),
    "sum": lambda x: mdopt.torch.pair_sum(np.sin, np.cos, x, SKEWED, 1.5),
}
DEVICES = [
    "cpu",
    pytest.param(
        "cuda",
        marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")],
    ),
]


def start(dtype=torch.float64, device="cpu"):
    return torch.tensor(points(6), dtype=dtype, device=device, requires_grad=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", TERMS)
def test_gradcheck_in_a_skewed_box_smaller_than_the_cutoff(name, device):
    assert torch.autograd.gradcheck(TERMS[name], start(device=device))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_matches_numpy_after_the_positions_have_changed(dtype):
    positions = start(dtype)
    expected, pullback = mdopt.pair_histogram(positions.detach().numpy(), SKEWED, EDGES)
    counts = TERMS["histogram"](positions)
    with torch.no_grad():
        positions.mul_(2)
    (counts**2).sum().backward()
    assert counts.dtype == positions.grad.dtype == dtype
    np.testing.assert_array_equal(counts.detach(), expected)
    np.testing.assert_array_equal(positions.grad, pullback(2 * expected))


def test_functional_gradient():
    def loss(positions):
        return TERMS["partials"](positions).square().sum()

    positions = start()
    torch.testing.assert_close(
        torch.func.grad(loss)(positions), *torch.autograd.grad(loss(positions), positions)
    )


@pytest.mark.parametrize("name", TERMS)
def test_a_second_derivative_is_an_error(name):
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.functional.hessian(lambda x: TERMS[name](x).sum() + (x**2).sum(), start())


def test_other_gradients_and_other_types_are_refused():
    with pytest.raises(mdopt.InputError, match=r"box\.detach\(\)"):
        mdopt.torch.pair_sum(*SQUARE, start(), torch.ones(3, requires_grad=True), 0.3)
    with pytest.raises(mdopt.InputError, match="float32 or float64"):
        TERMS["sum"](start(torch.bfloat16))
