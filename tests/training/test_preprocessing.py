import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal, stats

from autobayes.errors import InputError
from autobayes.features.cache import FeatureCache
from autobayes.features.front_ends import FRONT_ENDS
from autobayes.features.preprocessing import GroupSummary, Preprocessing
from autobayes.features.scalers import Scaler
from autobayes.learners.trial import run_trial
from autobayes.plugin import Component
from autobayes.training.schedule import GivenUp, TimeBudget
from tests.helpers import dataset, prepare, recordings

X, Y, S = recordings()


def features(name, x=X, rate=None, **options):
    return Preprocessing(front_ends=[Component(name, options)], rate=rate).apply(FeatureCache(torch.as_tensor(x)))


def adapted(steps, support, x):
    return steps.apply(FeatureCache(x), steps.condition(FeatureCache(support)))


def test_statistics_agree_with_scipy():
    found = features("statistics").view(len(X), -1, 3).numpy()
    expected = [X.mean(2), X.min(2), X.max(2), np.log(X.var(2))]
    np.testing.assert_allclose(found[:, :4], np.stack(expected, 1), atol=1e-5)
    np.testing.assert_allclose(found[:, -2], stats.skew(X, 2), atol=1e-4)
    np.testing.assert_allclose(found[:, -1], np.log(stats.kurtosis(X, 2, fisher=False)), atol=1e-4)


def test_log_covariance_agrees_with_scipy():
    covariance = np.cov(X[0], bias=True)
    expected = linalg.logm(covariance + 0.01 * np.diag(covariance.diagonal()))[np.triu_indices(3)]
    np.testing.assert_allclose(features("covariance")[0], expected, atol=1e-4)


def test_the_filter_bank_matches_filtering_in_time():
    x = np.random.default_rng(0).normal(size=(1, 2, 3200)).astype(np.float32)
    x[:, 1] += signal.sosfiltfilt(signal.butter(8, (8, 13), "band", fs=160, output="sos"), x[:, 0])
    cross_terms = features("covariance", x, rate=160, bank=True).view(4, 3)[:, 1]
    assert cross_terms[1] > 0.6 and cross_terms[[0, 2, 3]].abs().max() < 0.15


@pytest.mark.parametrize(("hertz", "band"), [(6, 4), (10, 5), (25, 7)])
def test_band_power_finds_a_rhythm_at_a_known_rate(hertz, band):
    assert (
        features("band_power", np.sin(2 * np.pi * hertz * np.arange(640) / 160)[None, None], rate=160).argmax() == band
    )


def test_the_slow_waveform_is_block_means():
    np.testing.assert_allclose(features("waveform"), X.reshape(len(X), 48, 4).mean(2), atol=1e-6)


@pytest.mark.parametrize("name", [name for name, each in FRONT_ENDS.available().items() if "signal" in each.modalities])
@given(st.sampled_from([1e-6, 1e-11, 1e4]), st.booleans())
def test_units_flat_channels_gaps_and_an_average_reference_are_harmless(name, unit, spoiled):
    x = X[:40].copy()
    if spoiled:
        x = np.concatenate([x - x.mean(1, keepdims=True), np.zeros_like(x[:, :1])], 1)
        x[0], x[1, 0, 5] = 0, np.nan

    def standardised(x):
        raw = features(name, x)
        (scaler := Scaler(raw.shape[1:])).fit(raw, torch.zeros(len(raw)))
        return scaler(raw)

    assert (standardised(x * np.float32(unit)) - standardised(x)).abs().mean() < 1e-3


def test_each_group_is_adapted_by_its_own_rows_in_training_as_in_use():
    view = Preprocessing(
        alignment=Component("recentre"), front_ends=[Component("covariance")], adapter=Component("standardise")
    )
    x, order = torch.from_numpy(X), torch.randperm(len(X), generator=torch.Generator().manual_seed(0))
    trained = view.of_search(FeatureCache(x[order], torch.from_numpy(S)[order])).x[order.argsort()][S == 2]
    torch.testing.assert_close(adapted(view, x[S == 2], x[S == 2][:1]), trained[:1], atol=1e-3, rtol=0)
    np.testing.assert_allclose([trained.mean(0), trained.std(0, correction=0)], [[0] * 6, [1] * 6], atol=1e-4)
    whitened = adapted(Preprocessing(alignment=Component("recentre")), x[S == 2], x[S == 2])
    np.testing.assert_allclose(np.mean([np.cov(row, bias=True) for row in whitened], 0), np.eye(3), atol=0.02)


def test_a_front_end_is_computed_once(monkeypatch):
    calls, cache = [], FeatureCache(torch.from_numpy(X))
    monkeypatch.setattr(FRONT_ENDS.get("waveform"), "__call__", lambda _, x: calls.append(len(x)) or x[:, 0])
    for others in ([], [Component("statistics")]):
        Preprocessing(front_ends=[Component("waveform"), *others]).apply(cache)
    assert calls == [len(X)]


def test_a_front_end_that_would_overrun_gives_up_unless_it_is_the_only_hope():
    prepared = prepare(dataset(X, Y, s=S), {"graph": "A"})
    with pytest.raises(GivenUp):
        run_trial(*prepared, seed=0, budget=TimeBudget(total=0))
    assert run_trial(*prepared, seed=0, budget=TimeBudget(total=0, must_finish=True)).measurements.steps == 20


def test_channel_groups_pass_through_the_front_ends_apart():
    rows, split, recipe = prepare(dataset(X, Y, {"pair": [0, 1]}, s=S), {"graph": "Y>X1", "front_end": "covariance"})
    assert recipe.shapes.parts == ((0, 1, 2), (3,))
    assert (run_trial(rows, split, recipe, seed=0).predictions.argmax(1) == Y).mean() > 0.95


def test_a_saved_summary_outlives_a_new_setting_and_is_never_recomputed():
    class Later(Preprocessing):
        novelty: int = 0

    steps = {
        "alignment": Component("recentre"),
        "front_ends": [Component("statistics")],
        "adapter": Component("standardise"),
    }
    x = torch.from_numpy(X)
    summary = GroupSummary.from_flat(Preprocessing(**steps).condition(FeatureCache(x[S == 2])).flat())
    whole = adapted(Preprocessing(**steps), x[S == 2], x[S == 2])
    torch.testing.assert_close(Later(**steps).apply(FeatureCache(x[S == 2][:5]), summary), whole[:5], atol=1e-3, rtol=0)
    with pytest.raises(InputError, match="Adapt it again"):
        Preprocessing(**steps).apply(FeatureCache(x))


def test_a_large_adapted_view_has_the_same_values_in_training_as_in_use(monkeypatch):
    monkeypatch.setattr("autobayes.features.cache._CACHE_BYTES", 0)
    x, steps = torch.from_numpy(X[:, :, 0] + 1000), Preprocessing(adapter=Component("context"))
    trained = steps.of_search(FeatureCache(x, torch.from_numpy(S))).x
    torch.testing.assert_close(trained[S == 2], adapted(steps, x[S == 2], x[S == 2]), atol=0, rtol=0)


def test_the_same_rows_can_be_read_under_two_summaries():
    steps = Preprocessing(alignment=Component("recentre"), front_ends=(Component("covariance"),))
    rows = FeatureCache(torch.from_numpy(X).float())
    for support in (rows.x[:10], 3 * rows.x[10:20]):
        summary = steps.condition(FeatureCache(support))
        torch.testing.assert_close(steps.apply(rows.afresh(), summary), steps.apply(FeatureCache(rows.x), summary))
