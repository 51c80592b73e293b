"""A blueprint as one torch module, whose forward pass is the AutoBayes loss."""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from autobayes.data.rows import Batch
from autobayes.graphs.bayesian import LABEL, is_measurement
from autobayes.graphs.blueprint import Critic
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.censors import CENSORS, CensorSite, Evidence
from autobayes.nets.inference import Inference
from autobayes.nets.layers import Block, side_by_side
from autobayes.nets.spec import LossWeights, NetworkSpec
from autobayes.tensors.moments import mean_where
from autobayes.tensors.noise import uniform


class Observed(NamedTuple):
    value: Tensor
    codes: Tensor
    known: Tensor | None


class Network(nn.Module):
    """Inference blocks, and the decoders, priors and critics that exist only to train them."""

    weights: Tensor
    class_mix: Tensor

    def __init__(self, spec: NetworkSpec, weights: LossWeights) -> None:
        super().__init__()
        blueprint, architecture = spec.blueprint, spec.architecture
        self.blueprint, self.smoothing = blueprint, architecture.smoothing
        self.inference = inference = Inference(spec)
        self.types = types = inference.types
        self.head, self.label_strata = inference.head, spec.shapes.strata
        self.columns = {node: i for i, node in enumerate(blueprint.variables.nuisances)}
        self.augmenters = [AUGMENTATIONS.create(c, spec.shapes.row) for c in architecture.augmentations]
        self.augmentations = nn.ModuleList(self.augmenters)
        self.decoders = nn.ModuleDict()
        self.priors = nn.ModuleDict()
        self.censors = nn.ModuleDict()
        self.holders = nn.ModuleDict()
        encoders = inference.all_encoders
        for factor in blueprint.decoders:
            (x,) = factor.nodes
            inputs = sum(
                math.prod(encoders[u].shape) if is_measurement(u) else inference.widths[u] for u in factor.inputs
            )
            self.decoders[x] = encoders[x].decoder(inputs, architecture.width)
        for factor in blueprint.priors:
            (z,) = factor.nodes
            if types[z].stochastic:
                self.priors[z] = Block(inference.width(factor.inputs), [], types[z].n_parameters)

        self.critics = blueprint.critics if architecture.censor else ()
        self.split_pairs = _split_pairs(self.critics) if architecture.soft_split else {}
        for critic in self.critics:
            width = inference.width(self.split_pairs.get(critic, [critic.latent]))
            nuisance = types[critic.nuisance]
            if critic.kind == "complementary":
                self.holders[_name(critic)] = Block(width, [architecture.width], nuisance.n_parameters)
            elif architecture.censor:
                label_width = self.label_strata if critic.kind == "conditional" else 0
                site = CensorSite(width, label_width, nuisance, architecture.width)
                self.censors[_name(critic)] = CENSORS.create(architecture.censor, site)

        # Buffers, so that the members of a population can differ in them.
        self.register_buffer("weights", torch.tensor(list(weights.model_dump().values())))
        strata = spec.shapes.nuisances[self.columns[blueprint.class_mix]][1] if blueprint.class_mix else 0
        self.register_buffer("class_mix", torch.zeros(strata + 1, types[LABEL].n_parameters))

    def fit_statistics(self, sample: Batch, labels: Tensor, nuisance_strata: Tensor) -> None:
        """Fill the buffers that describe a fold, from a sample of its rows and the roles of all its labelled ones."""
        self.inference.scaler.fit(sample.x, sample.stratum)
        self.inference.label_scaler.fit(labels)
        for augmentation in self.augmenters:
            augmentation.fit(self.inference.scaler(sample.x), sample.stratum, sample.group)
        if self.blueprint.class_mix:  # The last row is for unknown groups.
            groups = nuisance_strata[:, self.columns[self.blueprint.class_mix]]
            labels = self.inference.label_scaler(labels[groups >= 0])
            self.class_mix[:-1] = self.head.label_mix(labels, groups[groups >= 0], len(self.class_mix) - 1)

    def forward(self, batch: Batch, *, ramp: float, incomplete: bool, generator: torch.Generator) -> Tensor:
        """CE(y) + ls CE(s) + lx reconstruction + lz KL + the critics' terms.

        `ramp` scales the censors, and `incomplete` says whether any label or nuisance can be unknown.
        """
        estimator_weight, reconstruction_weight, divergence_weight, censor_weight = self.weights.unbind()
        types, blueprint = self.types, self.blueprint
        x = self.inference.scaler(batch.x)
        for augmentation in self.augmenters:
            x = augmentation.augment(x, batch.group, generator)
        parameters, values = self.inference.infer(x, generator)
        observed = {node: self._observe(node, batch, incomplete) for node in self.columns}
        labels, labelled = self.inference.label_scaler(batch.label), batch.stratum >= 0 if incomplete else None
        observed[LABEL] = Observed(self.head.observed(labels), batch.stratum, labelled)

        def cross_entropy(node: str, output: Tensor) -> Tensor:
            return mean_where(types[node].score(output, observed[node].value), observed[node].known)

        def given(node: str) -> Tensor:
            """What generative blocks and critics read: the truth where it is known, and otherwise a draw."""
            if is_measurement(node):
                return self.inference.part(node, x).flatten(1)
            if node not in observed:
                return values[node]
            value, _, known = observed[node]
            if known is None:
                return types[node].embed(value)
            draw = types[node].sample(parameters[node], generator) if node in parameters else 0.0
            return torch.where(known[:, None], types[node].embed(value), draw)

        def stratum_of_label() -> Tensor:
            """One-hot, which a discrete node's embedding is already."""
            if types[LABEL].discrete:
                return given(LABEL).detach()
            return (batch.stratum[:, None] == torch.arange(self.label_strata, device=x.device)).float()

        of_label = parameters[LABEL]
        if blueprint.class_mix:
            # p(y|s) explains a training group's mix of labels, so the network need not learn it from X.
            of_label = self.head.under_mix(of_label, self.class_mix[observed[blueprint.class_mix].codes])
        loss = mean_where(self.head.loss(of_label, labels, self.smoothing), labelled)
        for s in blueprint.variables.nuisances:
            if s in parameters:
                loss = loss + estimator_weight * cross_entropy(s, parameters[s])
        for factor in blueprint.decoders:
            (name,) = factor.nodes
            reconstruction = self.decoders[name](side_by_side([given(u) for u in factor.inputs]))
            error = reconstruction.float() - self.inference.part(name, x)
            loss = loss + reconstruction_weight * (error * error).mean()

        priors = {
            z: self.priors[z](side_by_side([given(u) for u in factor.inputs])).float()
            for factor in blueprint.priors
            if (z := factor.nodes[0]) in self.priors
        }

        def divergence(z: str) -> Tensor:
            return types[z].divergence(parameters[z], priors.get(z, x.new_zeros(types[z].n_parameters)))

        for z in blueprint.latents:
            if types[z].stochastic:
                loss = loss + divergence_weight * divergence(z).mean()
        for critic in self.critics:
            latent = self._seen_by(critic, values, generator)
            if critic.kind == "complementary":
                estimate = self.holders[_name(critic)](latent).float()
                loss = loss + estimator_weight * cross_entropy(critic.nuisance, estimate)
            else:
                value, strata, known = observed[critic.nuisance]
                label = stratum_of_label() if critic.kind == "conditional" else None
                evidence = Evidence(latent, partial(divergence, critic.latent), value, strata, label, known)
                loss = loss + self.censors[_name(critic)](evidence, ramp * censor_weight)
        return loss

    def _observe(self, node: str, batch: Batch, incomplete: bool) -> Observed:
        column = self.columns[node]
        codes = batch.nuisance_strata[:, column]
        if not self.types[node].discrete:
            value = batch.nuisance_values[:, column, None]
        else:
            value = codes.clamp(min=0) if incomplete else codes
        return Observed(value, codes, codes >= 0 if incomplete else None)

    def _seen_by(self, critic: Critic, values: dict[str, Tensor], generator: torch.Generator) -> Tensor:
        """A critic's latent or, under a soft split, a random share of the units of its pair of latents."""
        if critic not in self.split_pairs:
            return values[critic.latent]
        units = side_by_side([values[z] for z in self.split_pairs[critic]])
        hidden_from_censor = torch.linspace(0, 1, units.shape[-1], device=units.device) ** 3
        hidden = 1 - hidden_from_censor if critic.kind == "complementary" else hidden_from_censor
        return units * (uniform(units.shape, generator) >= hidden)


def _name(critic: Critic) -> str:
    return f"{critic.latent}_{critic.nuisance}"


def _split_pairs(critics: tuple[Critic, ...]) -> dict[Critic, list[str]]:
    """For each critic with an opposite, the censored latent and then the one that holds the nuisance."""
    pairs: dict[Critic, list[str]] = {}
    for holder in critics:
        for censor in critics:
            if holder.nuisance == censor.nuisance and holder.kind == "complementary" != censor.kind:
                pairs.setdefault(holder, [censor.latent, holder.latent])
                pairs.setdefault(censor, [censor.latent, holder.latent])
    return pairs
