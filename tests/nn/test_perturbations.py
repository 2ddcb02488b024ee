import numpy as np
import pytest
import torch
from scipy import ndimage

from querykit import nn

EACH = pytest.mark.parametrize(
    "perturb",
    [
        nn.RandomAffine(),
        nn.RandomCrop(2),
        nn.RandomFlip(),
        nn.GaussianBlur(),
        nn.GaussianNoise(),
        nn.RandomMask(),
    ],
    ids=lambda perturb: type(perturb).__name__,
)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def spot_after(perturb, right, down, n=400):
    """Return where a spot lands, in pixels from the centre of an image that is not square."""
    ys, xs = torch.meshgrid(torch.arange(41.0) - 20, torch.arange(61.0) - 30, indexing="ij")
    spot = torch.exp(-((xs - right) ** 2 + (ys - down) ** 2) / 4)
    images = perturb(spot.expand(n, 1, -1, -1))[:, 0]
    return [((images * axis).sum((1, 2)) / images.sum((1, 2))).numpy() for axis in (xs, ys)]


def affine(**settings):
    return nn.RandomAffine(**{"degrees": 0, "translate": 0, "scale": (1, 1), **settings})


def assert_spans(values, low, high):
    assert [values.min(), values.max()] == pytest.approx([low, high], abs=(high - low) / 40)


@EACH
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_row_gets_its_own_change_and_the_batch_is_left_alone(perturb, dtype):
    batch = torch.rand(1, 3, 8, 10, dtype=dtype).repeat(32, 1, 1, 1)
    before = batch.clone()
    changed = perturb(batch)
    assert (changed.shape, changed.dtype, changed.device) == (batch.shape, dtype, batch.device)
    assert len(changed.unique(dim=0)) > 1
    assert torch.equal(batch, before)


@EACH
def test_every_tensor_is_made_on_the_batchs_device(perturb):
    # Mixing the meta device with the CPU fails as mixing a GPU with it does.
    assert perturb(torch.empty(4, 3, 8, 8, device="meta")).is_meta


def test_affine_with_no_range_changes_nothing():
    batch = torch.rand(3, 2, 6, 9)
    torch.testing.assert_close(affine()(batch), batch)


def test_rotation_keeps_distances_and_spans_its_degrees():
    right, down = spot_after(affine(degrees=30), 6, 8)
    np.testing.assert_allclose(np.hypot(right, down), 10, atol=0.05)
    assert_spans(np.degrees(np.arctan2(down, right) - np.arctan2(8, 6)), -30, 30)


def test_translation_is_a_share_of_each_side():
    right, down = spot_after(affine(translate=0.2), 0, 0)
    assert_spans(right, -0.2 * 61, 0.2 * 61)
    assert_spans(down, -0.2 * 41, 0.2 * 41)


def test_scale_magnifies():
    right, down = spot_after(affine(scale=(1, 1.5)), 8, 8)
    assert_spans(right, 8, 12)
    np.testing.assert_allclose(down, right, atol=0.02)


def test_shear_slants_sideways():
    right, down = spot_after(affine(shear=45), 0, 10)
    assert_spans(right, -10, 10)
    np.testing.assert_allclose(down, 10, atol=0.02)


@pytest.mark.parametrize(
    ("mode", "as_numpy"), [("reflect", "reflect"), ("replicate", "edge"), ("constant", "constant")]
)
def test_crops_are_all_the_windows_of_the_padded_image(mode, as_numpy):
    image = np.arange(1, 41, dtype=np.uint8).reshape(2, 4, 5)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)], as_numpy)
    windows = {padded[:, i : i + 4, j : j + 5].tobytes() for i in range(3) for j in range(3)}
    crops = nn.RandomCrop(1, mode)(torch.tensor(image).repeat(200, 1, 1, 1))
    assert {crop.tobytes() for crop in crops.numpy()} == windows


@pytest.mark.parametrize(("vertical", "axis"), [(False, 3), (True, 2)])
def test_flip_mirrors_its_share_of_the_images(vertical, axis):
    batch = torch.rand(2000, 1, 2, 2)
    changed = nn.RandomFlip(0.3, vertical)(batch)
    kept = (changed == batch).flatten(1).all(1)
    assert torch.equal(changed[~kept], batch[~kept].flip(axis))
    assert kept.float().mean() == pytest.approx(0.7, abs=0.03)


def test_blur_is_scipys_gaussian_filter():
    batch = torch.rand(3, 2, 9, 7)
    expected = ndimage.gaussian_filter(batch.numpy(), 1.0, mode="nearest", radius=3, axes=(2, 3))
    np.testing.assert_allclose(nn.GaussianBlur((1.0, 1.0))(batch), expected, atol=1e-6)


@pytest.mark.parametrize("perturb", [nn.GaussianBlur(), nn.RandomAffine()], ids=repr)
def test_an_images_channels_change_alike(perturb):
    changed = perturb(torch.rand(8, 1, 6, 6).repeat(1, 3, 1, 1))
    torch.testing.assert_close(changed[:, 0], changed[:, 2])


def test_noise_has_its_standard_deviation():
    changed = nn.GaussianNoise(0.5)(torch.ones(1000, 20))
    assert [changed.mean(), changed.std()] == pytest.approx([1, 0.5], abs=0.02)


def test_mask_blanks_its_share_of_the_tokens():
    changed = nn.RandomMask(0.2, value=3)(torch.full((1000, 20), 7))
    assert changed.unique().tolist() == [3, 7]
    assert (changed == 3).float().mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: nn.RandomAffine(degrees=-1), "degrees must be a number from 0 to 180"),
        (lambda: nn.RandomAffine(translate=2), "translate must be a number from 0 to 1"),
        (lambda: nn.RandomAffine(scale=1.1), "scale must be a pair"),
        (lambda: nn.GaussianBlur((2, 1)), "sigma must be a pair"),
        (lambda: nn.GaussianNoise(float("nan")), "std must be a number of at least 0"),
        (lambda: nn.RandomMask(10), "p must be a number from 0 to 1"),
        (lambda: nn.RandomCrop(0.1), "padding must be an integer"),
        (lambda: nn.RandomCrop(mode="reflct"), "reflect"),
        (lambda: nn.RandomCrop(8)(torch.rand(2, 1, 8, 8)), "out of sight"),
        (lambda: nn.RandomFlip()(torch.rand(2, 64)), "for a table use GaussianNoise"),
        (lambda: nn.RandomAffine()(torch.ones(2, 1, 8, 8, dtype=torch.uint8)), "X / 255"),
        (lambda: nn.GaussianNoise()(torch.ones(2, 8, dtype=torch.int64)), "takes floats"),
    ],
)
def test_bad_settings_and_batches_are_refused(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
