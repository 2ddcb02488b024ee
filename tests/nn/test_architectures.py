from itertools import product

import pytest
import torch

from querykit.nn._architectures import MLP, ResNet18, SmallCNN, WideResNet

CONVOLUTIONAL = [SmallCNN, WideResNet, ResNet18]


def n_weights(module):
    return sum(weight.numel() for weight in module.parameters())


@pytest.mark.parametrize(("kind", "published"), [(WideResNet, 1_467_610), (ResNet18, 11_173_962)])
def test_a_residual_net_has_the_usual_number_of_weights_for_cifar10(kind, published):
    with torch.device("meta"):
        assert n_weights(kind(3, 10)) == published


@pytest.mark.parametrize("kind", CONVOLUTIONAL)
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 16, 16), (3, 28, 33)], ids=str)
def test_an_image_of_any_size_gets_one_logit_per_class(kind, shape):
    with torch.device("meta"):
        assert kind(shape[0], 7)(torch.empty(2, *shape)).shape == (2, 7)


@pytest.mark.parametrize("kind", CONVOLUTIONAL)
def test_every_weight_takes_part(kind):
    torch.manual_seed(0)
    module = kind(3, 4)
    torch.nn.functional.cross_entropy(module(torch.rand(4, 3, 8, 8)), torch.arange(4)).backward()
    idle = [name for name, w in module.named_parameters() if w.grad is None or not w.grad.any()]
    assert not idle


@pytest.mark.parametrize(("kind", "shape"), [(WideResNet, (128, 8, 8)), (ResNet18, (512, 4, 4))])
def test_a_residual_net_pools_a_cifar_image_from_the_usual_grid(kind, shape):
    with torch.device("meta"):
        body = torch.nn.Sequential(*list(kind(3, 10))[:-3])
        assert body(torch.empty(2, 3, 32, 32)).shape[1:] == shape


@pytest.mark.parametrize("grid", [1, 3, 4])
def test_the_cnn_has_the_values_and_gradients_of_adaptive_pooling_without_it(grid, monkeypatch):
    torch.manual_seed(0)
    module = SmallCNN(2, 3, depth=0, grid=grid).double()
    pool = torch.nn.functional.adaptive_avg_pool2d
    monkeypatch.delattr(torch.nn.functional, "adaptive_avg_pool2d")
    for shape in product(range(1, 14), [1, 4, 7, 12]):
        images = torch.rand(2, 2, *shape, dtype=torch.float64, requires_grad=True)
        both = module(images), module.head(pool(images, grid))
        torch.testing.assert_close(*both)
        torch.testing.assert_close(*(torch.autograd.grad(each.sum(), images) for each in both))


def test_the_mlp_flattens_images_and_has_the_widths_asked_for():
    module = MLP(12, 3, hidden=(5, 4))
    assert module(torch.rand(2, 3, 2, 2)).shape == (2, 3)
    assert n_weights(module) == 13 * 5 + 6 * 4 + 5 * 3


@pytest.mark.parametrize(("kind", "n_inputs"), [(MLP, 64), (SmallCNN, 1)])
@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_two_training_passes_differ_only_with_dropout(kind, n_inputs, dropout):
    torch.manual_seed(0)
    module, images = kind(n_inputs, 3, dropout=dropout), torch.rand(4, 1, 8, 8)
    assert torch.equal(module(images), module(images)) == (not dropout)
