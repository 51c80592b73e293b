from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from hypothesis import strategies as st

from autobayes.data.building import Roles, build_dataset
from autobayes.data.rows import InMemory, Rows
from autobayes.data.samples import Samples
from autobayes.data.splits import make_split
from autobayes.graphs.bayesian import Variables
from autobayes.graphs.genome import Genome
from autobayes.learners.choices import DataProfile
from autobayes.learners.networks.settings import NetworkSettings
from autobayes.plugin import Choice
from autobayes.search.candidates import draw
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.space import Space
from autobayes.tasks.classification.task import Classification
from autobayes.tasks.objective import Objective


def people(groups=6, rows=40, seed=0):
    """Two features tell the class and two tell the person."""
    rng = np.random.default_rng(seed)
    s = np.repeat(np.arange(groups), rows)
    y = rng.integers(2, size=len(s))
    telling = rng.normal(3 * y[:, None] - 1.5, 1, (len(s), 2))
    return np.hstack([telling, rng.normal(rng.normal(0, 2, (groups, 2))[s], 0.3)]), y, s


def people_table(groups=6, rows=40, seed=0, labels=("no", "yes")):
    x, y, s = people(groups, rows, seed)
    table = pd.DataFrame(x.round(4), columns=["heart rate", "skin", "height", "pitch"])
    return table.assign(subject=[f"p{seed}{i}" for i in s], state=np.array(labels)[y])


def dataset(x, y, measurements=None, task=None, **nuisances):
    return build_dataset(
        Samples(x, {"y": y, **nuisances}), Roles("y", list(nuisances), (), measurements or {}, task=task)
    )


def prepare(data, point, **settings):
    """The rows, the split and the recipe of one trial."""
    rows, shapes = Rows.of(data)
    domain = ResolvedSpace(Space(settings=settings), DataProfile.of(data, shapes))
    return rows, make_split(data, "group", 0, folds=5), draw(domain, point).recipe


def models_of(outcome, rows, split, recipe):
    """Those that would ship."""
    return recipe.load(rows.task, outcome.weights.shipped, split.n_folds).models


def network_settings(recipe):
    return NetworkSettings.model_validate(recipe.settings)


def with_a_fold_changed(rows, split):
    """The rows that the first fold holds out get other measurements and labels."""
    held, x = torch.from_numpy(split.fold == 0), rows.source.x
    label = torch.where(held, 7 - 3 * rows.label if rows.label.is_floating_point() else 1 - rows.label, rows.label)
    stratum = torch.where(held, rows.stratum.max() - rows.stratum, rows.stratum)
    return replace(rows, source=InMemory(torch.where(held[:, None], 9 * x + 5, x)), label=label, stratum=stratum)


def objective(metric="accuracy", classes=3):
    return Objective.of(Classification(classes=range(classes)), metric)


@st.composite
def designs(draw, most_nodes=7):
    """Any usable design, joint stages and Y-first orders included."""
    measurements = draw(st.integers(1, 2))
    nuisances = draw(st.integers(0, min(3, most_nodes - 1 - measurements)))
    latents = draw(st.integers(0, most_nodes - 1 - measurements - nuisances))
    genome = Genome(Variables(nuisances, latents, measurements))
    rng = draw(st.randoms(use_true_random=True))
    return genome.express(
        {
            name: rng.choice(gene.values) if isinstance(gene, Choice) else rng.randint(0, gene.high)
            for name, gene in genome.genes.items()
        }
    )


def recordings(groups=6, rows=40, seed=0):
    """Three channels of noise, with a rhythm in the first or second by class, under each group's own gains."""
    rng = np.random.default_rng(seed)
    s, y = np.repeat(np.arange(groups), rows), rng.integers(2, size=groups * rows)
    x = rng.normal(size=(len(s), 3, 64))
    x[np.arange(len(s)), y] += 2 * np.sin(np.arange(64) + rng.uniform(0, 7, (len(s), 1)))
    return (x * rng.uniform(0.8, 1.25, (groups, 3, 1))[s]).astype(np.float32), y, s


def doses(groups=12, rows=40, seed=0, offset=0.5):
    """A number that is twice one feature less another, plus each group's own offset and noise of 1."""
    rng, s = np.random.default_rng(seed), np.repeat(np.arange(groups), rows)
    x = rng.normal(size=(len(s), 3))
    return x, 50 + 2 * x[:, 0] - x[:, 1] + offset * rng.normal(size=groups)[s] + rng.normal(size=len(s)), s
