import copy
from typing import NamedTuple

import numpy as np
import pytest
import torch
from autobayes_plugins.optimizers.curvature import squared_gradients
from autobayes_plugins.optimizers.muon import orthogonalised
from torch import nn

from autobayes import Population, Session
from autobayes.learners.networks.models import DRAWS, NetworkFolds, means
from autobayes.learners.trial import run_trial
from autobayes.tensors.noise import initialising
from autobayes.training.adam import AdamSteps
from autobayes.training.optimizers import OPTIMIZERS
from autobayes.training.trainer import SPREAD
from tests.helpers import dataset, models_of, network_settings, people, prepare, recordings


class Rows(NamedTuple):
    x: torch.Tensor
    y: torch.Tensor


class Regression(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, rows):
        return (self.net(rows.x).flatten(1).sum(1) - rows.y).square().mean() / 2


def used_twice():
    layer = nn.Linear(4, 4)

    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def forward(self, x):
            return self.layer(self.layer(x).tanh())

    return Twice()


NETS = {
    "dense": (lambda: nn.Sequential(nn.Linear(4, 5), nn.ReLU(inplace=True), nn.Linear(5, 2)), (4,)),
    "a layer used twice": (used_twice, (4,)),
    "a sequence": (lambda: nn.Linear(4, 2), (3, 4)),
    "strided": (lambda: nn.Sequential(nn.Conv2d(2, 3, (3, 2), 2, (1, 0)), nn.Tanh(), nn.Conv2d(3, 2, 1)), (2, 7, 6)),
    "depthwise": (lambda: nn.Sequential(nn.Conv1d(4, 4, 3, groups=4), nn.LayerNorm(7), nn.Tanh()), (4, 9)),
}


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize("name", NETS)
def test_the_curvature_is_that_of_a_loop_over_examples(name, members):
    make, shape = NETS[name]
    with initialising(0):
        nets = [Regression(make()) for _ in range(members)]
        rows = Rows(torch.randn(members, 6, *shape), torch.randn(members, 6))
    population = Population(copy.deepcopy(nets))
    population.record_calls()
    population(rows).sum().backward()
    found = [population.by_member(h) for h in squared_gradients(population)]
    for m, net in enumerate(nets):
        each = [
            torch.autograd.grad(net(Rows(x[None], y[None])), net.parameters())
            for x, y in zip(rows.x[m], rows.y[m], strict=True)
        ]
        for ours, gradients in zip(found, zip(*each, strict=True), strict=True):
            torch.testing.assert_close(ours[m], torch.stack(gradients).square().mean(0), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("vogn", {"damping": 0, "first_kl_weight": 1, "prior_variance": 1, "beta": 0.01, "learning_rate": 0.01}, 0.15),
        ("ivon", {"weight_decay": 1 / 2000, "first_hessian": 1, "beta": 0.998, "learning_rate": 0.05}, 0.5),
    ],
)
def test_bayesian_linear_regression_reaches_the_mean_field_solution(name, options, tolerance):
    rng, n, steps = np.random.default_rng(0), 2000, 2500
    x = rng.normal(size=(n, 3)) @ [[1, 0.5, 0], [0, 2, 0], [0, 0, 0.6]]
    y = x @ [1, -2, 0.5] + rng.normal(size=n)
    precision = x.T @ x + np.eye(3)
    with initialising(0):
        population = Population([Regression(nn.Linear(3, 1, bias=False))])
    plugin = OPTIMIZERS.get(name)(data_factor=1, fewest_rows=1, **options)
    plugin.session = Session(population, torch.tensor([n]), torch.Generator().manual_seed(0), 1.0)
    stepper, (weight,) = plugin.build(population.parameters), population.parameters

    def closure():
        weight.grad, rows = None, rng.integers(n, size=500) if name == "vogn" else slice(None)
        population(Rows(*(torch.tensor(a[None, rows]).float() for a in (x, y)))).sum().backward()

    for step in range(steps):
        stepper.param_groups[0]["lr"] = options["learning_rate"] * (1 - step / steps) ** 2
        stepper.step(closure)
    np.testing.assert_allclose(weight.detach()[0], np.linalg.solve(precision, x.T @ y), atol=0.015)
    np.testing.assert_allclose(plugin.posterior()[0][0] ** 2, 1 / precision.diagonal(), rtol=tolerance)


@pytest.mark.parametrize("optimizer", ["vogn", "ivon"])
@pytest.mark.parametrize(
    "point", [{"graph": "Jz", "latent": "gaussian", "censor": "mmd"}, {"graph": "Es"}], ids=["Jz", "Es"]
)
def test_a_posterior_is_saved_and_averaged_repeatably_row_by_row(optimizer, point):
    x, y, s = people()
    rows, split, recipe = prepare(dataset(x, y, s=s), point | {"optimizer": optimizer, "length": 0.3}, replicas=2)
    outcome = run_trial(rows, split, recipe, seed=0)
    assert (outcome.predictions.argmax(1) == y[split.rows]).mean() > 0.85
    assert (outcome.weights.shipped[SPREAD + "blocks.0.layers.0.weight"] > 0).all()
    models, x = models_of(outcome, rows, split, recipe), rows.take(slice(9)).x
    p = models.outputs(x)
    assert len(p) == DRAWS * 2 * split.n_folds
    assert not torch.allclose(p[0], NetworkFolds(models.spec, means(models.state), split.n_folds).outputs(x)[0])
    torch.testing.assert_close(models_of(outcome, rows, split, recipe).outputs(x[4:5]), p[:, 4:5])


@pytest.mark.parametrize("optimizer", ["vogn", "ivon"])
@pytest.mark.parametrize("encoder", ["conv", "lenet5", "resnet18", "conv1d", "eegnet"])
def test_every_encoder_learns_on_their_defaults(optimizer, encoder):
    x, y, s = recordings(groups=2, rows=60)
    if encoder not in ("conv1d", "eegnet"):
        x = (x[:, 2] + 3 * (y[:, None] - 0.5) * np.sign(np.arange(64) - 31.5)).reshape(-1, 8, 8)
    point = {"graph": "B", "encoder": encoder, "optimizer": optimizer, "length": 0.2, "encoder.resnet18.channels": 4}
    rows, split, recipe = prepare(dataset(x, y, s=s), point, batch_size=16)
    assert network_settings(recipe).architecture.encoder.name == encoder
    assert (run_trial(rows, split, recipe, seed=0).predictions.argmax(1) == y[split.rows]).mean() > 0.75


def test_adam_steps_are_torchs():
    ours, theirs = (torch.linspace(-1, 2, 5).requires_grad_() for _ in range(2))
    for weight, stepper in (
        (ours, AdamSteps([ours], 0.1, 0.2)),
        (theirs, torch.optim.AdamW([theirs], 0.1, (0.9, 0.99), weight_decay=0.2)),
    ):
        for _ in range(5):
            weight.grad = None
            stepper.step(lambda weight=weight: weight.sin().sum().backward())
    torch.testing.assert_close(ours, theirs)


def test_muon_keeps_each_members_directions_and_evens_their_lengths():
    matrices = (
        torch.randn(2, 24, 8, generator=torch.Generator().manual_seed(0)) * torch.tensor([1e-3, 1e3])[:, None, None]
    )
    u, _, v = torch.linalg.svd(matrices, full_matrices=False)
    lengths = u.mT @ orthogonalised(matrices) @ v.mT
    torch.testing.assert_close(
        lengths, torch.diag_embed(diagonal := lengths.diagonal(dim1=1, dim2=2)), atol=1e-4, rtol=0
    )
    assert diagonal.min() > 0.6 and diagonal.max() < 1.3
