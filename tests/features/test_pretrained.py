"""The real backbone, which the first run downloads, and small random ones in folders."""

import json
import logging
import os
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy import ndimage, special

import mrfseg
from mrfseg.errors import InputError, TooLargeError
from mrfseg.features.pretrained import Patches, load_backbone, patch_features, patch_side_for
from mrfseg.features.pretrained.activations import exponentiate_columns, gelu
from mrfseg.features.pretrained.patches import _remembered, _windows


@pytest.fixture(scope="module")
def backbone():
    return load_backbone()


def saved(folder, backbone, layers, **changes):
    """The real backbone's first layers, as a model in a folder."""
    config = json.loads((backbone.folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"num_hidden_layers": layers} | changes)
    )
    tensors = load_file(backbone.folder / "model.safetensors")
    unused = tuple(f"encoder.layer.{index}." for index in range(layers, 12))
    kept = {name: tensor for name, tensor in tensors.items() if not name.startswith(unused)}
    save_file(kept, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def shallow(backbone, tmp_path_factory):
    return load_backbone(saved(tmp_path_factory.mktemp("shallow"), backbone, 1))


def textures(*shape):
    """Stripes on the left and dots on the right, with the same mean."""
    y, x = np.indices(shape)[-2:]
    return np.where(x < shape[-1] // 2, 100 * (y % 8 < 2), 100 * (y % 8 < 4) * (x % 8 < 4))


def test_the_network_agrees_with_transformers(backbone):
    """The expected values are those of `transformers.Dinov2Model` 5.27 on this picture."""
    y, x = np.mgrid[:70, :574]
    picture = np.dstack([(3 * x + y) % 256, 5 * y % 256, 255 * ((x // 40 + y // 30) % 2)])
    expected = [[1.971, 0.132, -0.378], [0.074, 2.668, -2.129], [-0.388, 3.768, -0.354]]
    found = backbone.network(picture.astype(np.uint8))[[0, 2, 4], [0, 20, 40], :3]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_activations():
    values = np.random.default_rng(0).normal(0, 30, (37, 203)).astype(np.float32) ** 3 / 1e4
    found, biases = values.copy(), np.linspace(-1, 1, 203, dtype=np.float32)
    gelu(found, biases)
    np.testing.assert_allclose(found, (values + biases) * special.ndtr(values + biases), 1e-5, 1e-5)
    found, totals = values.copy(), np.zeros(203, np.float32)
    exponentiate_columns(found, found.max(0), totals)
    np.testing.assert_allclose(found / totals, special.softmax(values, 0), atol=1e-5)


def test_textures_of_one_brightness_are_told_apart(backbone):
    values = patch_features([textures(96, 160)], backbone, patch_side=16).values
    left, right = values[:, :, :4].reshape(384, -1), values[:, :, 6:].reshape(384, -1)
    direction = left[:, ::2].mean(1) - right[:, ::2].mean(1)
    assert (direction @ left[:, 1::2]).min() > (direction @ right[:, 1::2]).max()


def test_storage_does_not_matter(shallow):
    grey = textures(60, 90)
    plain = patch_features([grey.astype("u1")], shallow, patch_side=15).values
    assert plain.shape == (384, 4, 6)
    for bands in (
        [(grey * 600).astype(">u2")],
        [grey * 1e-6],
        [grey + 1e4] * 3,
        [grey * gain for gain in range(1, 41)],
        [grey, 7 * grey],
    ):
        found = patch_features(bands, shallow, patch_side=15).values
        assert np.abs(found - plain).mean() < 0.01 * plain.std()


def test_masked_values_have_no_effect(shallow):
    grey, mask = textures(60, 90), np.indices((60, 90))[0] > 20
    first, second = (
        patch_features([np.where(mask, grey, other)], shallow, mask=mask, patch_side=15).values
        for other in (np.nan, 1e20)
    )
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("axis", range(3))
def test_a_volume_is_sliced_across_its_coarsest_axis(shallow, axis):
    flat = textures(40, 60)
    spacing = np.where(np.arange(3) == axis, 5, 1)
    volume = np.stack([flat] * 6, axis)
    found = patch_features([volume], shallow, patch_side=10, spacing=spacing).values
    expected = patch_features([flat], shallow, patch_side=10).values
    np.testing.assert_allclose(found, np.stack([expected] * 3, axis + 1), atol=1e-4)


def test_windows_share_each_patch_out_whole():
    for length in range(1, 300):
        total = np.zeros(length)
        for span, shares in _windows(length):
            assert len(shares) <= 48
            total[span] += shares
        np.testing.assert_allclose(total, 1, atol=1e-6)


def test_a_long_image_is_described_in_windows(shallow):
    values = patch_features([textures(16, 800)], shallow, patch_side=8).values
    assert values.shape == (384, 2, 100)
    assert np.linalg.norm(values, axis=0).min() > 0.5 * np.linalg.norm(values, axis=0).max()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (3, 2, 1)])
def test_tiny_images(shallow, shape):
    assert np.isfinite(patch_features([np.ones(shape)], shallow).enlarged()).all()


def test_the_usual_number_of_patches_is_bounded():
    assert patch_side_for((3200, 3200)) == pytest.approx(100)
    assert 10**6 / patch_side_for((2, 10**6)) < 1200


def test_too_many_patches_are_refused(shallow):
    with pytest.raises(TooLargeError, match="patches"):
        patch_features([np.broadcast_to(0, (10**5, 10**5))], shallow, patch_side=2)


def test_an_equal_image_reuses_its_features_and_a_changed_one_does_not(shallow):
    grey = textures(60, 90)
    first = patch_features([grey], shallow, patch_side=15).values
    assert np.shares_memory(first, patch_features([grey.copy()], shallow, patch_side=15).values)
    grey[:10] = 50
    assert not np.allclose(first, patch_features([grey], shallow, patch_side=15).values)


def test_threads_do_not_change_the_features(shallow):
    found = []
    for count in (1, 4):
        _remembered.cache_clear()
        with mrfseg.threads(count):
            found.append(patch_features([textures(60, 90)], shallow, patch_side=3).values)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(("cells", "shape"), [((4, 5), (23, 31)), ((1, 3, 4), (5, 9, 14))])
def test_interpolation_agrees_with_scipy(cells, shape):
    patches = Patches(np.random.default_rng(0).random((2, *cells), np.float32), shape)
    zoom = (1, *np.divide(shape, cells))
    expected = ndimage.zoom(patches.values, zoom, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(patches.enlarged(), expected, atol=1e-5)
    window = (slice(2, 5),) * len(shape)
    np.testing.assert_allclose(patches.enlarged(window), expected[:, *window], atol=1e-5)
    places = np.nonzero(expected[0] > 0.5)
    np.testing.assert_allclose(patches.at(places), expected[:, *places], atol=1e-5)


def test_a_saved_model_accepts_only_its_own_weights(backbone, shallow):
    identity = backbone.identity
    assert (identity.name, len(identity.revision)) == ("facebook/dinov2-small", 40)
    assert load_backbone(trained_with=identity).identity == identity
    assert load_backbone(backbone.folder, identity).identity.sha256 == identity.sha256
    with pytest.raises(InputError, match=f"trained with the backbone {identity.name}@"):
        load_backbone(shallow.folder, identity)


def test_unusable_folders(backbone, tmp_path):
    with pytest.raises(InputError, match=r"no readable config\.json"):
        load_backbone(tmp_path)
    with pytest.raises(InputError, match="of type 'resnet'"):
        load_backbone(saved(tmp_path, backbone, 0, model_type="resnet"))
    with pytest.raises(InputError, match="does not hold the weights"):
        load_backbone(saved(tmp_path, backbone, 0, num_hidden_layers=2))
    (tmp_path / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(InputError, match="does not hold the weights"):
        load_backbone(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="no other format"):
        load_backbone(tmp_path)


def test_only_the_first_use_announces_a_download(backbone, monkeypatch, caplog):
    import huggingface_hub as hub

    with caplog.at_level(logging.WARNING, "mrfseg"):
        load_backbone()
        assert not caplog.messages
        monkeypatch.setattr(hub, "try_to_load_from_cache", lambda **_: None)
        monkeypatch.setattr(hub, "get_hf_file_metadata", lambda _: type("", (), {"size": 88e6}))
        monkeypatch.setattr(
            hub, "hf_hub_download", lambda filename, **_: backbone.folder / filename
        )
        load_backbone()
    assert caplog.messages[0].startswith("Downloading facebook/dinov2-small (88 MB)")


def test_without_a_network_the_error_points_to_a_folder(tmp_path):
    code = "from mrfseg.features.pretrained import load_backbone; load_backbone()"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True)
    assert "--backbone FOLDER" in run.stderr.splitlines()[-1]
