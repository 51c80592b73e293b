"""The closed forms, against brute force."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from autobayes import Chain, Classification, Regression, Support, TrainingGroups
from autobayes.graphs.group_nodes import GROUP_NODES
from autobayes.tasks.chain import Links
from autobayes.tasks.classification.markov import MarkovChain

CLASSES, SEEDS = Classification(classes=(0, 1, 2)), st.integers(0, 10**6)


def tensors(*arrays):
    return (torch.tensor(np.array(array), dtype=torch.float32) for array in arrays)


@given(SEEDS)
def test_a_styles_posterior_is_that_of_the_joint_gaussian(seed):
    rng, d = np.random.default_rng(seed), 2
    root, c, means, y = (
        rng.normal(size=(d, d)),
        rng.uniform(0.1, 2, d),
        rng.normal(size=(3, d)),
        rng.integers(2, size=7),
    )
    between, z = root @ root.T + 0.1 * np.eye(d), rng.normal(size=(7, d))
    of_cells = np.kron(np.ones((3, 3)), between) + np.kron(np.eye(3), np.diag(c))
    design = np.kron(np.eye(3)[y], np.eye(d))
    gain = of_cells @ design.T @ np.linalg.inv(design @ of_cells @ design.T + np.eye(7 * d))
    expected = means + (gain @ (z - means[y]).ravel()).reshape(3, d)

    node, one = GROUP_NODES.get("class_style")(CLASSES), torch.ones(1, 7, 1)
    prior = dict(zip(("means", "precision", "variance"), tensors(means, np.linalg.inv(between), c), strict=True))
    z, label = tensors([z], [np.eye(3)[y]])
    found, _ = node.class_means(prior, node.statistics(Support(z, label, label, one, one)))
    np.testing.assert_allclose(found[0], expected, atol=2e-3)


@given(SEEDS)
def test_filtering_and_smoothing_sum_over_every_path(seed):
    rng, length = np.random.default_rng(seed), 5
    prior, p, linked = rng.dirichlet(np.ones(3), 4), rng.dirichlet(np.ones(3), length), rng.random(length) < 0.7
    linked[0] = False
    given = rng.random(length) < 0.2
    p[given] = np.eye(3)[p[given].argmax(1)]
    chain, usual = MarkovChain(*tensors(prior, [[[0.4, 0.2]]])), prior[3]
    inputs = *tensors([[p]]), Links.of(torch.tensor(linked)[None, :, None], *tensors([given[:, None]]))
    ages = itertools.accumulate(linked.tolist(), lambda age, follows: (age + 1) * follows)
    power = np.array([max(0.4, 1 / (1 + age)) for age in ages])[:, None]
    transitions = 0.8 * prior[:3] + 0.2 * usual
    evidence = np.where(given[:, None], p, (0.99 * p / usual + 0.01) ** power)

    def marginals(n):
        found = np.zeros((n, 3))
        for path in itertools.product(range(3), repeat=n):
            steps = (transitions[path[t - 1], k] if linked[t] else prior[3, k] for t, k in enumerate(path))
            found[range(n), path] += np.prod(list(steps)) * evidence[range(n), path].prod()
        return found / found.sum(1, keepdims=True)

    np.testing.assert_allclose(chain.smoothed(*inputs)[0, 0], marginals(length), atol=1e-5)
    np.testing.assert_allclose(chain.filtered(*inputs)[0, 0], [marginals(n + 1)[-1] for n in range(length)], atol=1e-5)


def test_a_number_is_averaged_on_each_side_of_a_gap_alone():
    chain, (p,) = Chain(*tensors([0], [[[0.5]]])), tensors([[[[0], [4], [100], [200]]]])
    linked = Links.of(torch.tensor([False, True, False, True])[None, :, None])
    assert chain.filtered(p, linked).flatten().tolist() == [0, 2, 100, 150]
    assert chain.smoothed(p, linked).flatten().tolist() == [1, 3, 125, 175]


def test_a_baseline_shrinks_as_a_random_intercept_does():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(3000), 12)
    (label,) = tensors((rng.normal(0, 1, 3000)[group] + rng.normal(0, 2, len(group)))[:, None])
    node = GROUP_NODES.get("baseline")(Regression(centre=0, spread=1))
    prior = node.fit(TrainingGroups(label, torch.zeros(len(label), 3), label, torch.from_numpy(group)))
    (p,), one = tensors([[[0, -1, 1]] * 4]), torch.ones(1, 4, 1)
    mean, _, upper = node.update(node.condition(prior, Support(one, p, 2 * one, one, one)), one, p)[0, 0].tolist()
    assert (mean, upper - mean) == pytest.approx((2 * 1 / (1 + 4 / 4), (4.5 / 5) ** 0.5), abs=0.06)


def test_one_abnormal_row_decides_a_group_where_that_is_how_labels_arise():
    y, group = torch.arange(60) % 2, torch.arange(60).repeat_interleave(20)
    ill = torch.full((60, 20), 0.1)
    ill[:, 7] += 0.8 * y
    p, task = torch.stack([1 - ill, ill], 2), Classification(classes=(0, 1))
    node, one = GROUP_NODES.get("label")(task), torch.ones(60, 20, 1)
    prior = node.fit(TrainingGroups(p, p.flatten(0, 1), task.head.embed(y)[group], group))
    assert p.mean(1).argmax(1).sum() == 0
    assert torch.equal(node.condition(prior, Support(p, p.log(), p, one, 0 * one))["logits"][:, 0].argmax(1), y)
