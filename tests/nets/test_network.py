import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import distributions
from torch.nn import functional

from autobayes.data.rows import Batch, Shapes
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.blueprint import Design
from autobayes.graphs.named import named_design
from autobayes.graphs.nodes import NODES
from autobayes.nets.censors import CENSORS, CensorSite, Evidence
from autobayes.nets.network import Network
from autobayes.nets.spec import Architecture, LossWeights, NetworkSpec
from autobayes.plugin import Component
from autobayes.tasks.classification.task import Classification
from autobayes.tasks.regression.task import Regression
from autobayes.tensors.noise import initialising
from tests.helpers import designs

ROWS = 48
CLASSES, NUMBERS = Classification(classes=range(3)), Regression(centre=0, spread=1)
WEIGHTS = LossWeights(estimator=0.2, reconstruction=0.3, divergence=0.5, censor=0.7)


def compiled(blueprint, row=(6,), incomplete=False, task=CLASSES, **architecture):
    variables = blueprint.variables
    kinds = [("categorical", 3), ("gaussian", 3), ("categorical", 3)][: variables.n_nuisances]
    parts = ((0, 1), (2, 3, 4, 5)) if variables.n_measurements == 2 else ()
    shapes = Shapes(row=row, strata=3, nuisances=kinds, parts=parts)
    with initialising(0):
        network = Network(NetworkSpec(task, shapes, blueprint, Architecture(**architecture)), WEIGHTS)
        codes = torch.randint(-incomplete, 3, (ROWS, 1 + len(kinds)))
        x, numbers = torch.randn(ROWS, *row), torch.randn(codes.shape)
    label = codes[:, 0].clamp(min=0) if task is CLASSES else codes[:, 0] - 1 + numbers[:, 0] / 10
    return network, Batch(x, label, codes[:, 0], codes[:, 1:], numbers[:, 1:])


def loss_of(network, batch, incomplete=False):
    return network(batch, ramp=1.0, incomplete=incomplete, generator=torch.Generator().manual_seed(0))


@settings(max_examples=80)
@given(
    designs(),
    st.sampled_from(["deterministic", "gaussian", "categorical"]),
    st.sampled_from(["adversary", "mmd", "kl"]),
    st.tuples(*[st.booleans()] * 3),
)
def test_any_blueprint_trains_every_parameter_and_predicts_from_x_alone(design, latent, censor, switches):
    learned_priors, soft_split, incomplete = switches
    blueprint = Design(design.graph, design.order, learned_priors).blueprint
    parts = {"latent": Component(latent), "censor": Component(censor), "soft_split": soft_split}
    network, batch = compiled(blueprint, incomplete=incomplete, width=16, latent_size=4, **parts)
    optimizer = torch.optim.Adam(network.parameters(), 0.02)

    def label_loss():
        return functional.nll_loss(network.inference(batch.x).log(), batch.stratum, ignore_index=-1)

    before = label_loss()
    for _ in range(30):
        optimizer.zero_grad()
        loss_of(network, batch, incomplete).backward()
        optimizer.step()
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []
    assert label_loss() < before
    torch.testing.assert_close(network.inference(batch.x[:1]), network.inference(batch.x)[:1])


@given(designs(), st.sampled_from(["deterministic", "gaussian"]), st.sampled_from(["adversary", "mmd"]), st.booleans())
def test_any_blueprint_learns_a_number_as_a_gaussian_node(design, latent, censor, incomplete):
    blueprint = Design(design.graph, design.order, learned_priors=True).blueprint
    parts = {"latent": Component(latent), "censor": Component(censor)}
    network, batch = compiled(blueprint, incomplete=incomplete, task=NUMBERS, width=16, latent_size=4, **parts)
    optimizer, known = torch.optim.Adam(network.parameters(), 0.02), batch.stratum >= 0

    def error():
        return functional.mse_loss(network.inference(batch.x)[known, 0], batch.label[known])

    before = error()
    for _ in range(30):
        optimizer.zero_grad()
        loss_of(network, batch, incomplete).backward()
        optimizer.step()
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []
    assert error() < before


def test_a_groups_baseline_reweights_the_gaussian_by_bayes_rule():
    generator, groups = torch.Generator().manual_seed(0), torch.arange(4000) % 2
    labels = 0.6 * (2 * groups - 1) + 0.8 * torch.randn(4000, generator=generator)
    head, grid = NUMBERS.head, torch.linspace(-8, 8, 4001)
    mean, log_variance = head.under_mix(torch.tensor([[-0.5, -1.0]]), head.label_mix(labels, groups, 2)[1:])[0]
    of_row, of_group, of_all = (distributions.Normal(*p).log_prob(grid) for p in ((-0.5, 0.6065), (0.6, 0.8), (0, 1)))
    posterior = (of_row + of_group - of_all).softmax(0)
    expected = posterior @ grid
    torch.testing.assert_close(
        (mean, log_variance.exp()), (expected, posterior @ (grid - expected) ** 2), atol=0.02, rtol=0
    )


def test_the_loss_is_the_published_sum():
    blueprint = named_design("Ez", Variables()).blueprint
    network, batch = compiled(blueprint, latent=Component("gaussian"), censor=None)
    encoder, estimator, classifier = network.inference.blocks
    x, y, s = batch.x, batch.label, batch.group
    mean, log_variance = encoder(x).chunk(2, 1)
    q = distributions.Normal(mean, (log_variance / 2).exp())
    z = mean + q.scale * torch.randn(mean.shape, generator=torch.Generator().manual_seed(0))
    expected = (
        functional.cross_entropy(classifier(z), y)
        + 0.2 * functional.cross_entropy(estimator(torch.cat([z, x], 1)), s)
        + 0.3 * functional.mse_loss(network.decoders["X"](torch.cat([functional.one_hot(s), z], 1)), x)
        + 0.5 * distributions.kl_divergence(q, distributions.Normal(0, 1)).mean()
    )
    torch.testing.assert_close(loss_of(network, batch), expected)


def test_an_unknown_label_adds_no_supervised_term():
    network, batch = compiled(named_design("A", Variables()).blueprint, incomplete=True)
    expected = functional.nll_loss(network.inference(batch.x).log(), batch.stratum, ignore_index=-1)
    torch.testing.assert_close(loss_of(network, batch, incomplete=True), expected)


@pytest.mark.parametrize("row", [(1, 28, 28), (3, 9, 21), (1, 3, 3), (3, 130, 70)])
def test_images_of_any_size_are_encoded_and_decoded(row):
    network, batch = compiled(named_design("Ez", Variables()).blueprint, row, encoder=Component("conv"))
    loss_of(network, batch).backward()
    assert all(parameter.grad.any() for parameter in network.parameters())


def test_a_soft_split_hides_units_by_the_cubic_rule():
    network, _ = compiled(named_design("DA", Variables()).blueprint, soft_split=True, latent_size=3)
    ones = dict.fromkeys(("Z1", "Z2"), torch.ones(20000, 3))
    censor, holder = (network._seen_by(c, ones, torch.Generator().manual_seed(0)).mean(0) for c in network.critics)
    torch.testing.assert_close(holder, (torch.arange(6) / 5) ** 3, atol=0.02, rtol=0)
    torch.testing.assert_close(censor, 1 - holder, atol=0.02, rtol=0)


def test_node_types_agree_with_torch_distributions():
    with initialising(0):
        a, b, value = torch.randn(5, 4), torch.randn(5, 4), torch.randn(5, 2)
    gaussian, categorical = NODES.get("gaussian")(2), NODES.get("categorical")(4)
    q, p = (distributions.Normal(t[:, :2], (t[:, 2:] / 2).exp()) for t in (a, b))
    torch.testing.assert_close(gaussian.divergence(a, b), distributions.kl_divergence(q, p).mean(1))
    torch.testing.assert_close(gaussian.score(a, value) + 0.9189385, -q.log_prob(value).mean(1))
    q, p = (distributions.Categorical(logits=t) for t in (a, b))
    torch.testing.assert_close(categorical.divergence(a, b), distributions.kl_divergence(q, p))
    draws = categorical.sample(a[:1].expand(20000, 4), torch.Generator().manual_seed(0)).argmax(1)
    torch.testing.assert_close(draws.bincount() / 20000, q.probs[0], atol=0.015, rtol=0)


def censor_loss(name, z, s, label=None, weight=1.0):
    with initialising(0):
        site = CensorSite(z.shape[1], 0 if label is None else 2, NODES.get("categorical")(2), 8)
        return CENSORS.get(name)(site)(Evidence(z, None, s, s, label, None), torch.tensor(weight))


def test_the_adversary_reverses_and_scales_the_gradient():
    z, s = torch.randn(20, 3, generator=torch.Generator().manual_seed(0)).requires_grad_(), torch.arange(20) % 2
    (gradient,) = torch.autograd.grad(censor_loss("adversary", z, s, weight=0.5), z)
    step = 0.05 * gradient / gradient.norm()
    slope = (censor_loss("adversary", z + step, s) - censor_loss("adversary", z - step, s)) / 0.1
    assert slope.item() == pytest.approx(-gradient.norm().item() / 0.5, rel=0.05)


def test_conditional_mmd_spares_what_the_label_explains():
    with initialising(0):
        y = torch.arange(600) % 2
        s = torch.where(torch.rand(600) < 0.9, y, 1 - y)
        z = torch.randn(600, 2) + 3 * y[:, None]
    label = functional.one_hot(y).float()
    assert abs(censor_loss("mmd", z, s, label)) < 0.05 * censor_loss("mmd", z, s)
    assert censor_loss("mmd", z + 3 * s[:, None], s, label) > 0.2 * censor_loss("mmd", z, s)


def test_settings_are_strict():
    with pytest.raises(ValueError, match="widht"):
        Architecture(widht=3)
