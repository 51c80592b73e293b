"""The members that stand for each field's best, against independent computations."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from autobayes_plugins.front_ends.rocket import Rocket, banks
from autobayes_plugins.front_ends.spectral import Spectrogram
from autobayes_plugins.front_ends.temporal import Quantiles
from autobayes_plugins.learners.least_squares import _blocks
from autobayes_plugins.learners.tangent import _tangent_vectors
from autobayes_plugins.matrices import mean_of_stretches
from hypothesis import given
from hypothesis import strategies as st
from pyriemann.tangentspace import tangent_space
from scipy import linalg
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedGroupKFold

from autobayes import AutoBayesClassifier
from autobayes.data.splits import _balanced_hands
from autobayes.ensemble.stack import Stack
from autobayes.learners.trial import cache_of, run_trial
from autobayes.tasks.classification.task import Classification
from autobayes.tensors.state import part
from tests.helpers import dataset, people, prepare, with_a_fold_changed


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def accuracy(x, y, point):
    rows, split, recipe = prepare(dataset(x, y, s=np.arange(len(y)) // 2 % 5), {"graph": "A"} | point)
    return (run_trial(rows, split, recipe, seed=0).predictions.argmax(1) == y[split.rows]).mean()


@given(st.integers(1, 5), st.integers(18, 700), st.sampled_from(["binary", "normal"]))
def test_a_kernels_features_are_those_of_its_dilated_convolution(channels, length, taps):
    x = noise(2, channels, length) + 3
    found = Rocket(None, features=1024, taps=taps)(x)[1].view(4, 4, 64)
    for bank, own in zip(banks(channels, length, 1024, taps), found, strict=True):
        mixed, kernel = bank.mixes[5] @ x[1].numpy(), np.zeros(8 * bank.dilation + 1)
        kernel[:: bank.dilation] = bank.taps[5, 2]
        padding = {"zeros": "constant", "mean": "mean"}.get(bank.padding)
        response = np.correlate(np.pad(mixed, 4 * bank.dilation, padding) if padding else mixed, kernel)[
            :: bank.stride(length)
        ]
        relative = response / np.abs(response).mean()
        proportions = [relative.clip(at - 0.4, at + 0.4).mean() for at in bank.thresholds]
        expected = [np.log(np.abs(response).mean()), *proportions, np.log(np.linalg.norm(relative))]
        np.testing.assert_allclose(own[:, 5 * 8 + 2], expected, atol=1e-4)


def test_the_kernels_of_saved_runs_never_change():
    first, *_, last = banks(3, 100, 2048, "normal")
    assert (first.dilation, last.dilation) == (1, 12)
    assert first.taps.std() == pytest.approx(0.951350, abs=1e-5) and last.thresholds[0] == pytest.approx(
        1.423493, abs=1e-5
    )


@pytest.mark.parametrize("front_end", [Rocket, Quantiles, Spectrogram])
@given(st.integers(-12, 12))
def test_standardised_features_do_not_depend_on_the_units(front_end, exponent):
    x = noise(12, 2, 70) * noise(12, 1, 1, seed=1).exp()
    plain, scaled = (front_end(None)(each).double() for each in (x, x * 2.0 ** (3 * exponent)))
    torch.testing.assert_close(*((f - f.mean(0)) / (f.std(0) + 1e-30) for f in (plain, scaled)), atol=0.01, rtol=0)


def test_interval_quantiles_are_numpys():
    x = noise(3, 1, 34)
    found, half = Quantiles(None)(x).view(3, -1, 5), x[:, 0, 17:].numpy()
    expected = np.quantile(half, [0, 0.25, 0.5, 0.75, 1], 1).T - half.mean(1, keepdims=True) * [0, 1, 0, 1, 0]
    np.testing.assert_allclose(found[:, 2], expected, atol=1e-6)


@pytest.mark.parametrize(
    "point", [{"front_end": "spectrogram"}, {"front_end": "rocket", "front_end.rocket.timing": True}]
)
def test_when_a_burst_comes_is_seen_by_the_features_that_keep_time(point):
    y, t = np.arange(200) % 2, np.arange(256)
    start = 40 + 120 * y + np.random.default_rng(0).integers(20, size=200)
    x = noise(200, 1, 256).numpy() + 3 * (np.sin(t - start[:, None]) * (abs(t - start[:, None] - 20) < 20))[:, None]
    assert accuracy(x, y, point | {"learner": "linear"}) > 0.97
    assert accuracy(x, y, {"front_end": "band_power", "learner": "linear"}) < 0.75


def test_least_squares_pools_each_folds_ridge_regression_from_its_own_rows():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    x = (rng.normal(size=(300, 600)) + 0.2 * y[:, None]) * rng.uniform(0.1, 9, 600) + 30
    point = {"graph": "A", "learner": "least_squares", "learner.least_squares.penalty": 0.4}
    rows, split, recipe = prepare(dataset(x, y, s=np.arange(300) // 30), point)
    state = run_trial(rows, split, recipe, seed=0).weights.shipped
    own = x[split.fold != 0]
    expected = Ridge(0.4 * len(own)).fit((own - own.mean(0)) / own.std(0), y[split.fold != 0]).coef_
    slopes = state["0.member.weight"].diff(dim=0)[0].numpy()
    np.testing.assert_allclose(slopes / np.linalg.norm(slopes), expected / np.linalg.norm(expected), atol=2e-4)

    changed = with_a_fold_changed(rows, split)
    torch.testing.assert_close(part(run_trial(changed, split, recipe, seed=0).weights.shipped, 0), part(state, 0))


def test_least_squares_fills_a_column_that_one_group_lacks_with_the_others_mean():
    x, y, s = people()
    x[:, 0] += 140
    x[s == 2, 0] = np.nan
    rows, split, recipe = prepare(dataset(x, y, s=s), {"graph": "A", "learner": "least_squares"})
    state = run_trial(rows, split, recipe, seed=0).weights.shipped
    for fold in range(5):
        assert state[f"{fold}.scaler.mean"][0] == pytest.approx(np.nanmean(x[split.fold != fold, 0]), abs=0.1)


@given(st.integers(0, 99), st.booleans())
def test_a_pool_is_the_sum_of_its_blocks(seed, is_one_deal):
    rng = np.random.default_rng(seed)
    draws, deals = rng.integers(3, size=200), rng.integers(4, size=(4, 200))
    pools = [np.arange(200).repeat(draws * (deals[0 if is_one_deal else i] != i)) for i in range(4)]
    blocks, is_used = _blocks(pools)
    assert len(blocks) == 4
    for pool, own in zip(pools, is_used, strict=True):
        assert sorted(np.concatenate(list(itertools.compress(blocks, own)))) == pool.tolist()


def test_a_further_penalty_reads_no_more_than_a_sample_of_the_rows(monkeypatch):
    x, y, s = people()
    rows, split, recipe = prepare(dataset(x, y, s=s), {"graph": "A", "learner": "least_squares"})
    other, cache = recipe.model_copy(update={"settings": {"penalty": 3.0}}), cache_of(rows)
    expected = run_trial(rows, split, other, seed=0).predictions
    run_trial(rows, split, recipe, seed=0, cache=cache)
    monkeypatch.setattr(type(recipe.build(rows.task)), "_moments", lambda *_: pytest.fail("summed again"))
    np.testing.assert_array_equal(run_trial(replace(rows), split, other, seed=0, cache=cache).predictions, expected)


def test_tangent_vectors_are_pyriemanns():
    signals = noise(9, 4, 30).double()
    covariances = signals @ signals.mT
    whitening = torch.tensor(linalg.inv(linalg.sqrtm(covariances[0])))
    expected = tangent_space(covariances.numpy(), covariances[0].numpy())
    np.testing.assert_allclose(_tangent_vectors(covariances, whitening), expected, atol=1e-4)


@pytest.mark.parametrize("learner", ["xdawn", "filter_bank"])
def test_spatial_filters_find_a_weak_source_under_strong_shared_noise(learner):
    rng, y, t = np.random.default_rng(0), np.arange(300) % 2, np.arange(128)
    sources = rng.normal(size=(300, 20, 128)) * np.r_[1, np.geomspace(1, 8, 19)][:, None]
    evoked, rhythm = np.exp(-(((t - 60) / 10) ** 2)), np.sin(0.4 * t + rng.uniform(0, 7, (300, 1)))
    sources[:, 0] += y[:, None] * (1.5 * evoked if learner == "xdawn" else rhythm)
    x = rng.normal(size=(20, 20)) @ sources
    assert accuracy(x, y, {"learner": learner}) > 0.85
    assert accuracy(x, y, {"learner": "linear", "front_end": "statistics"}) < 0.7


@given(st.integers(1, 60), st.integers(1, 16))
def test_the_mean_of_stretches_is_adaptive_pooling(length, points):
    x = noise(2, 3, length)
    torch.testing.assert_close(mean_of_stretches(x, points), torch.nn.functional.adaptive_avg_pool1d(x, points))


def test_a_missing_cell_is_evidence_where_held_out_groups_bear_it_out(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    x = rng.normal(size=(400, 3))
    x[rng.random(400) < np.where(y, 0.9, 0.1), 1] = np.nan
    (space := tmp_path / "space.yaml").write_text("settings: {learner: linear}")
    model = AutoBayesClassifier(trials=14, space=space).fit(x, y, np.arange(400) // 40)
    assert model.estimate_.accuracy > 0.85 and model.predict([[0, np.nan, 0], [0, 0, 0]]).tolist() == [1, 0]
    assert model.export(tmp_path / "model.onnx").largest_difference < 1e-4


def test_the_default_stack_does_not_let_a_sure_member_outvote_a_better_one():
    labels = torch.arange(3000) % 2
    better, surer = ((2 * labels - 1) * skill + noise(3000, seed=seed) for seed, skill in enumerate((1.5, 0.7)))
    p = torch.stack([1.2 * better, 5 * surer], 1).sigmoid()
    stack = Stack(Classification(classes=(0, 1)), "shrunk", 2)
    stack.learner.fit(posteriors := torch.stack([1 - p, p], 2).clamp(min=1e-6), labels)
    # The true log odds are twice the skill times the evidence.
    assert stack.learner.sharpness[:, 0].tolist() == pytest.approx([3 / 1.2, 1.4 / 5], rel=0.25)
    assert (stack(posteriors).argmax(1) == labels).float().mean() >= ((better > 0) == labels).float().mean()


@given(st.integers(0, 999), st.integers(2, 6), st.integers(7, 40))
def test_groups_are_dealt_as_scikit_learn_deals_them(seed, classes, groups):
    rng = np.random.default_rng(seed)
    owner, y = (
        np.r_[:groups, rng.integers(groups, size=200)],
        np.r_[:classes, rng.integers(classes, size=200 + groups - classes)],
    )
    counts = np.zeros((groups, classes))
    np.add.at(counts, (owner, y), 1)
    for hand, (_, held) in enumerate(StratifiedGroupKFold(5).split(y, y, owner)):
        assert (_balanced_hands(counts, 5)[owner[held]] == hand).all()
