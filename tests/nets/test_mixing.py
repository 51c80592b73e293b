import numpy as np
import pytest
import torch
from autobayes_plugins.augmentations import mixing
from autobayes_plugins.augmentations.images import Crop, Mirror
from autobayes_plugins.augmentations.stylisers import AdaIN, fourier_transfer
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import load_digits

from autobayes import InputError
from autobayes.learners.trial import run_trial
from autobayes.tensors.noise import initialising
from tests.helpers import dataset, prepare


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def test_mixing_follows_the_formulas():
    a, b = mixing.mixing_weights(4000, 3.0, generator())
    near = b >= 0
    for values, shape in ((a[near], (3, 1)), (b[near], (1, 3)), (a[~near] - 1, (1, 3)), (-b[~near], (1, 3))):
        assert stats.kstest(values.flatten(), stats.beta(*shape).cdf).pvalue > 0.001
    x, other = 0.01 + 0.99 * torch.rand(2, 4000, 1, 2, 2, generator=generator(1))
    torch.testing.assert_close(
        mixing.added(x, other, a, b), ((a * (2 * x - 1) + b * (2 * other - 1) + 1) / 2).clamp(0, 1)
    )
    torch.testing.assert_close(mixing.multiplied(x, other, a, b), ((2 * x) ** a * (2 * other) ** b / 2).clamp(0, 1))


@given(
    st.sampled_from([mixing.StyleMix, mixing.PixMix]), st.sampled_from([1, 3]), st.integers(2, 20), st.integers(3, 9)
)
def test_mixed_images_stay_in_range_even_if_black(kind, channels, rows, side):
    x = (torch.rand(rows, channels, side, 6, generator=generator()) - 0.5).relu()
    x[0] = 0
    with initialising(0):
        mixer = kind((channels, side, 6))
    mixer.fit(x, torch.zeros(rows), torch.zeros(rows))
    mixed = mixer.augment(x, torch.arange(rows) % 2, generator())
    assert mixed.shape == x.shape and mixed.min() >= 0 and mixed.max() <= x.max() + 1e-5
    assert torch.equal(mixed, mixer.augment(x, torch.arange(rows) % 2, generator()))


@given(st.lists(st.integers(0, 3), min_size=2, max_size=30))
def test_a_style_comes_from_another_group_where_there_is_one(groups):
    groups = torch.tensor(groups)
    sources = mixing.style_sources(groups, len(groups), generator())
    assert (sources != torch.arange(len(groups))).all()
    assert (groups[sources] != groups).all() or len(groups.unique()) == 1


def test_no_style_comes_from_a_held_out_group(monkeypatch):
    seen, pictures = [], mixing.StyleMix.pictures
    monkeypatch.setattr(
        mixing.StyleMix,
        "pictures",
        lambda self, x, groups, *rest: seen.append((id(self), groups)) or pictures(self, x, groups, *rest),
    )
    x, s = np.random.default_rng(0).random((60, 8, 8)), np.arange(60) % 3
    rows, split, recipe = prepare(
        dataset(x, np.arange(60) % 2, s=s), {"graph": "A", "augmentation.stylemix": True, "length": 0.02}
    )
    run_trial(rows, split, recipe, seed=0)
    for fold, mixer in enumerate(dict.fromkeys(mixer for mixer, _ in seen)):
        assert {g for m, groups in seen if m == mixer for g in groups.tolist()} == set(s[split.fold != fold])


def test_fourier_transfer_takes_the_amplitudes_and_keeps_the_phases():
    content, style = 0.5 + 0.05 * torch.randn(2, 4, 1, 8, 10, generator=generator())
    ours, own, other = (np.fft.fft2(x) for x in (fourier_transfer(content, style), content, style))
    np.testing.assert_allclose(ours, np.abs(other) * own / np.abs(own), atol=0.01)


def test_the_neural_styliser_keeps_shapes_takes_styles_and_loads(tmp_path):
    shapes = torch.tensor(load_digits().images[:200, None] / 16).float()
    x = 0.5 * shapes + 0.5 * torch.rand(200, 1, 1, 1, generator=generator())
    with initialising(0):
        AdaIN(1).fit(x, 200).save(path := tmp_path / "styliser.safetensors")
    (mixer := mixing.NeuralStyleMix((1, 8, 8), file=str(path))).fit(x, torch.zeros(200), torch.zeros(200))
    painted = mixer.restyled(x[:100], x[100:])
    assert np.corrcoef(painted.mean((1, 2, 3)), x[100:].mean((1, 2, 3)))[0, 1] > 0.9
    assert np.mean([np.corrcoef(a.flatten(), b.flatten())[0, 1] for a, b in zip(painted, x, strict=False)]) > 0.8
    with pytest.raises(InputError, match="number of channels"):
        AdaIN(3).load(path)


def test_only_symmetric_classes_are_mirrored():
    digits = load_digits()
    x, y = torch.tensor(digits.images[:, None]).float(), torch.tensor(digits.target)
    either_way = torch.where(torch.rand(len(x), 1, 1, 1, generator=generator()) < 0.5, x, x.flip(3))
    for images, share in ((x, 0), (either_way, 0.5)):
        (mirror := Mirror((1, 8, 8))).fit(images, y, y)
        assert (mirror(images, generator()) != images).flatten(1).any(1).float().mean() == pytest.approx(
            share, abs=0.05
        )


def test_a_crop_moves_by_whole_pixels_within_its_share():
    x = torch.zeros(200, 1, 10, 20)
    x[:, :, 5, 10] = 1
    _, _, rows, columns = Crop((1, 10, 20), share=0.2)(x, generator()).nonzero().T
    assert (set(rows.tolist()), set(columns.tolist())) == (set(range(3, 8)), set(range(6, 15)))


def test_each_row_is_mixed_with_itself_for_0_to_4_rounds(monkeypatch):
    def counting(x, other, a, b):
        torch.testing.assert_close(x[:, 0], other[:, 0])
        return x + torch.tensor([0, 1.0])[:, None, None]

    monkeypatch.setattr(mixing, "added", counting)
    monkeypatch.setattr(mixing, "multiplied", counting)
    monkeypatch.setattr(mixing, "_basic", lambda x, generator: x)
    monkeypatch.setattr(mixing.StyleMix, "restyled", lambda self, content, style: content)
    x = torch.stack([torch.linspace(0, 1, 50), torch.zeros(50)], 1)[..., None, None]
    mixed = mixing.StyleMix((2, 1, 1))(x, generator())
    torch.testing.assert_close(mixed[:, 0], x[:, 0])
    assert mixed[:, 1].flatten().long().bincount().tolist() == [10] * 5
