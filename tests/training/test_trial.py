import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from autobayes import InputError, Samples, register_node
from autobayes.data.building import Roles, build_dataset
from autobayes.data.rows import InMemory
from autobayes.features.preprocessing import Preprocessing
from autobayes.graphs.nodes import NODES
from autobayes.learners.trial import run_trial
from autobayes.tensors.hardware import thread_pool, usable_cores
from autobayes.tensors.state import select
from autobayes.training import schedule as schedules
from autobayes.training.batches import Feed, batches
from autobayes.training.probe import probe
from autobayes.training.schedule import Schedule, TimeBudget
from autobayes.training.trainer import train
from tests.helpers import dataset, models_of, network_settings, people, prepare, with_a_fold_changed

X, Y, S = people()
GENTLE = {"optimizer.adamw.learning_rate": 0.005}
DATA = dataset(X, Y, s=S)


def trained(rows, split, recipe, members=slice(None), spoil=None):
    networks, feeds = recipe.build(rows.task).untrained(rows, [split.training_rows(0), split.training_rows(1)], seed=0)
    if spoil is not None:
        next(networks[spoil].parameters()).data.fill_(torch.nan)
    return train(networks[members], feeds[members], rows, network_settings(recipe).training, Schedule(40), noise_seed=1)


@pytest.mark.parametrize(
    "point",
    [
        {"graph": "A", "augmentation.offset": True},
        {"graph": "Es", "latent": "gaussian", "prior": "learned", "augmentation.noise": True},
        {"graph": "B-mix", "latent": "categorical", "censor": "mmd"},
        {"graph": "DA-cRAE"},
    ],
)
def test_a_member_of_a_population_matches_the_same_member_alone(point):
    trial = prepare(DATA, point)
    together = trained(*trial)
    for member in (0, 4):
        alone = trained(*trial, members=slice(member, member + 1))
        torch.testing.assert_close(alone, select(together, slice(member, member + 1)), atol=2e-3, rtol=0)
    assert not torch.allclose(
        together["blocks.0.layers.0.weight"][0], together["blocks.0.layers.0.weight"][1], atol=0.1
    )


def test_a_member_that_turns_nan_harms_no_other():
    trial = prepare(DATA, {"graph": "B"})
    sound, spoiled = trained(*trial), trained(*trial, spoil=0)
    assert spoiled["blocks.1.layers.0.weight"][0].isnan().all()
    torch.testing.assert_close(select(spoiled, slice(1, None)), select(sound, slice(1, None)), atol=0, rtol=0)


@pytest.mark.parametrize(("units", "draws", "margin"), [(2, 4, 0.15), (8, 1, 0.07)])
def test_a_censor_lowers_a_fresh_probes_accuracy(units, draws, margin):
    def probed(censor, seed):
        x, y, s = people(rows=150, seed=seed)
        point = {"graph": "B", "censor": censor, "weight.censor": 1.0, "latent_size": units, "length": 2.0}
        rows, split, recipe = prepare(dataset(x, y, s=s), point | GENTLE, replicas=1)
        outcome, seen = run_trial(rows, split, recipe, seed=seed), split.training_rows(0)
        z = models_of(outcome, rows, split, recipe).outputs(rows.take(seen).x, ("Z",))[0]
        assert (outcome.predictions.argmax(1) == y[split.rows]).mean() > 0.85
        outside = cross_val_score(KNeighborsClassifier(), z / z.std(0), s[seen]).mean()
        return outside, outcome.measurements.leakage[0].accuracy

    plain, *censored = (
        np.mean([probed(name, seed) for seed in range(draws)], 0) for name in ("none", "adversary", "mmd")
    )
    assert plain.min() > 0.7
    assert (np.array(censored) < plain - margin).all()


@pytest.mark.parametrize("y", [Y, Y + X[:, 0]], ids=["classes", "numbers"])
def test_a_fold_is_untouched_by_the_groups_that_it_holds_out(y):
    point = {"graph": "B-mix", "augmentation.offset": True}
    rows, split, recipe = prepare(dataset(X, y, s=S), point, length=0.1, replicas=1)
    both = (rows, with_a_fold_changed(rows, split))
    first, second = (select(run_trial(r, split, recipe, seed=0).weights.shipped, slice(1)) for r in both)
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_rows_of_unknown_group_train_what_ships_but_never_raise_the_score():
    rng = np.random.default_rng(0)
    s = np.repeat(np.arange(40), 20)
    x, y = rng.normal(rng.normal(size=(40, 16))[s], 0.05), rng.permutation(40)[s] % 2
    rows, split, recipe = prepare(dataset(x, y, s=np.where(np.arange(800) % 2, s, np.nan)), {"graph": "A"}, replicas=1)
    outcome = run_trial(rows, split, recipe, seed=0)
    assert (outcome.predictions.argmax(1) == y[split.rows]).mean() < 0.7
    assert (models_of(outcome, rows, split, recipe).predict(rows.source.x).argmax(2).numpy() == y).mean() > 0.99


def test_the_class_mix_link_stops_a_classifier_from_reading_the_group():
    rng = np.random.default_rng(0)
    s = np.repeat(np.arange(10), 200)
    y = np.where(rng.random(2000) < 0.9, s % 2, 1 - s % 2)
    data = dataset(np.c_[rng.normal(2 * y - 1), rng.normal(2 * (s % 2) - 1, 0.3)], y, s=s)
    reliance = {}
    for graph in ("A", "A-mix"):
        weights = run_trial(*prepare(data, {"graph": graph, "depth": 0}, replicas=1, length=3), seed=0).weights.shipped
        slope = weights["blocks.0.layers.0.weight"].diff(dim=1).mean((0, 1))
        reliance[graph] = abs(slope[1] / slope[0])
    assert reliance["A-mix"] < 0.15 < 0.5 < reliance["A"]


def test_units_do_not_matter_and_a_flat_or_empty_channel_is_harmless():
    x = np.random.default_rng(0).normal(Y[:, None, None], 1, (len(Y), 4, 9))
    x[:, 0], x[:, 1], x[5, 2, 3] = 0.3, np.nan, np.inf
    volts, microvolts = (
        run_trial(*prepare(dataset(x * unit, Y, s=S), {"graph": "A"}, length=0.2), seed=0).predictions
        for unit in (1e-6, 1)
    )
    np.testing.assert_allclose(volts, microvolts, atol=5e-3)
    assert (volts.argmax(1) == Y).mean() > 0.9


@pytest.mark.parametrize("size", [3, 32, 33])
def test_batches_are_always_full_and_visit_every_row_equally(size):
    rows, _, _ = prepare(DATA, {"graph": "A"})
    numbered = rows.reading(InMemory(torch.arange(len(Y))))
    feed = Feed(np.arange(size), np.arange(100, 104), seed=0)
    seen = torch.cat([batch.x for batch in islice(batches(numbered, [feed, replace(feed, seed=1)], 32, 4), 3 * size)])
    assert seen[:, :32].flatten().bincount().tolist() == [192] * size
    assert set(seen[:, 32:].flatten().tolist()) == {100, 101, 102, 103}


def test_a_schedule_that_runs_out_of_time_still_reaches_its_end(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(schedules.time, "monotonic", lambda: clock[0])
    progress = []
    for share in Schedule(steps=10_000, deadline=100.0):
        progress.append(share)
        clock[0] += 1
    assert len(progress) == 100
    assert progress[50] == pytest.approx(0.5, abs=0.03)
    assert progress[-1] == pytest.approx(1)


def test_rows_with_neither_label_nor_group_reach_only_the_networks_that_ship():
    anonymous = np.arange(len(Y)) % 3 == 0
    data = dataset(X, np.where(anonymous, np.nan, Y), s=np.where(anonymous, np.nan, S))
    used, unused = (run_trial(*prepare(data, {"graph": "B"}, length=0.1, unlabelled=u), seed=0) for u in (1, 0))
    np.testing.assert_array_equal(used.predictions, unused.predictions)
    assert not torch.equal(
        used.weights.shipped["blocks.0.layers.0.weight"], unused.weights.shipped["blocks.0.layers.0.weight"]
    )


def test_a_pool_leaves_the_thread_count_of_other_threads_alone():
    def count():
        torch.ones(2**17).exp()
        return torch.get_num_threads()

    with ThreadPoolExecutor(1) as earlier, thread_pool(64) as pool, ThreadPoolExecutor(1) as later:
        usual = earlier.submit(count).result()
        assert pool.submit(count).result() == max(1, usable_cores() // 64)
        assert later.submit(count).result() == usual


def test_a_slow_front_end_is_not_counted_against_the_solver(monkeypatch):
    rows, split, recipe = prepare(DATA, {"graph": "A", "solver": "discriminant"})

    monkeypatch.setattr(Preprocessing, "of_search", lambda *_: time.sleep(1) or rows.source)
    outcome = run_trial(rows, split, recipe, seed=0, budget=TimeBudget(total=12))
    assert (outcome.predictions.argmax(1) == Y[split.rows]).mean() > 0.9


def test_the_probes_chance_is_the_commonest_groups_share_however_few_the_rows():
    for rows in (26, 52, 520):
        assert probe(torch.randn(rows, 4), torch.arange(rows) % 26)[1] == pytest.approx(1 / 26)


def test_a_node_type_says_how_its_values_are_prepared(scratch_plugins):
    @register_node("count")
    class Count(NODES.get("deterministic")):
        roles = ("nuisance",)

        @classmethod
        def prepare(cls, values):
            if (values < 1).any():
                raise ValueError("it counts from 1.")
            return values

        def embed(self, value):
            return value.log()

        def score(self, parameters, value):
            return (parameters.exp() - value * parameters + value.lgamma()).mean(-1)

    visits = np.where(np.arange(len(S)) % 9, 1 + 3 * S, np.nan)

    def counted(values):
        return build_dataset(Samples(X, {"y": Y, "s": S, "visits": values}), Roles("y", ["s", "visits:count"]))

    rows, split, recipe = prepare(counted(visits), {"graph": "Es"}, length=0.3)
    assert rows.nuisance_values[1:9, 1].tolist() == visits[1:9].tolist()
    outcome = run_trial(rows, split, recipe, seed=0)
    assert outcome.measurements.diverged == 0 and (outcome.predictions.argmax(1) == Y).mean() > 0.9
    with pytest.raises(InputError, match="'visits' cannot be 'count': it counts from 1"):
        prepare(counted(visits - 1), {"graph": "A"})
