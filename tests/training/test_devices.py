import numpy as np
import pytest
import torch

import autobayes
from autobayes.learners import trial
from autobayes.learners.networks import learner
from autobayes.training.schedule import GivenUp, TimeBudget
from tests.helpers import dataset, people, prepare, recordings

X, Y, S = people()
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_running_out_of_memory_shrinks_the_population_and_gives_the_same_result(monkeypatch):
    prepared = prepare(dataset(X, Y, s=S), {"graph": "B"}, length=0.1)
    whole, train, sizes = trial.run_trial(*prepared, seed=0), learner.train, []

    def cramped(networks, *rest, **options):
        sizes.append(len(networks))
        if len(networks) > 4:
            raise torch.OutOfMemoryError
        return train(networks, *rest, **options)

    monkeypatch.setattr(learner, "train", cramped)
    np.testing.assert_allclose(trial.run_trial(*prepared, seed=0).predictions, whole.predictions, atol=1e-3)
    assert sizes == [15, 8, 4, 4, 4, 3]


def test_a_trial_below_its_floor_gives_up():
    prepared = prepare(dataset(X, Y, s=S), {"graph": "A"}, length=0.1)
    with pytest.raises(GivenUp, match="weakest"):
        trial.run_trial(*prepared, seed=0, budget=TimeBudget(floors=(0, 1.01)))
    assert trial.run_trial(*prepared, seed=0, budget=TimeBudget(floors=(0, 0.5))).measurements.steps == 30


@needs_gpu
@pytest.mark.parametrize("modality", ["table", "signal", "image"])
def test_a_run_trained_on_a_gpu_predicts_on_the_cpu(modality, tmp_path):
    x, y, s = recordings() if modality == "signal" else (X, Y, S)
    x = np.tile(x[:, None], (1, 12, 3)) if modality == "image" else x
    (space := tmp_path / "space.yaml").write_text("settings: {length: 0.2}")
    options = {"device": "cuda", "gpus_per_trial": 0.5, "adapt": True, "out": tmp_path / "run"}
    autobayes.AutoBayesClassifier(trials=50, space=space, **options).fit(x, y, nuisance=s)
    model = autobayes.load(tmp_path / "run")
    assert {(t.error, t.worker[:4]) for t in model.trials_} == {(None, "cuda")}
    assert max(t.recipe["settings"]["training"]["replicas"] for t in model.trials_ if "optimizer" in t.settings) == 16
    assert {tensor.device.type for tensor in model.predictor_.weights.flat().values()} == {"cpu"}
    assert model.score(x, y) > 0.9
    assert model.adapt(x[s == 0]).score(x[s == 0], y[s == 0]) > 0.85


@needs_gpu
def test_a_gpu_that_really_runs_out_of_memory_still_finishes():
    rng = np.random.default_rng(0)
    data = dataset(np.c_[X, rng.normal(size=(len(Y), 1000))], Y, s=S)
    rows, split, recipe = prepare(data, {"graph": "A"}, width=1024, replicas=8, length=0.05)
    torch.cuda.empty_cache()
    torch.cuda.reset_accumulated_memory_stats()
    torch.cuda.set_per_process_memory_fraction(0.8 * 2**30 / torch.cuda.get_device_properties(0).total_memory)
    try:
        outcome = trial.run_trial(rows.to("cuda"), split, recipe, seed=0)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > 0
    assert (outcome.predictions.argmax(1) == Y).mean() > 0.6
