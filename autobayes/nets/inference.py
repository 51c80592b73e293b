"""The inference half of a network: encoders, nuisance estimators and the block that predicts Y. It needs X alone."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from autobayes.features.scalers import SCALERS
from autobayes.graphs.bayesian import LABEL, is_latent, is_measurement
from autobayes.graphs.nodes import NODES, NodeType
from autobayes.nets.layers import Block, side_by_side
from autobayes.nets.spec import NetworkSpec


class Inference(nn.Module):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        blueprint, shapes, architecture = spec.blueprint, spec.shapes, spec.architecture
        variables = blueprint.variables
        self.factors = blueprint.inference
        self.head = spec.task.head
        self.types: dict[str, NodeType] = {LABEL: self.head.node}
        for s, (name, levels) in zip(variables.nuisances, shapes.nuisances, strict=True):
            node_type = NODES.get(name)
            self.types[s] = node_type(levels if node_type.discrete else 1)
        for z in blueprint.latents:
            self.types[z] = NODES.create(architecture.latent, architecture.latent_size)

        self.scaler, self.label_scaler = SCALERS[architecture.scaling](shapes.row), self.head.scaler()
        self.parts = dict(zip(variables.measurements, map(list, shapes.parts), strict=False))
        self.read = {u for factor in self.factors for u in factor.inputs}
        # A measurement that is only decoded needs an encoder to take its decoder from, but not its weights.
        self.all_encoders = {
            x: spec.encoder.for_rows(self._shape(x, spec), shapes.strata, **architecture.encoder.options)
            for x in variables.measurements
        }
        self.encoders = nn.ModuleDict({x: net for x, net in self.all_encoders.items() if x in self.read})
        self.widths = {x: encoder.width for x, encoder in self.all_encoders.items()}
        self.widths |= {node: node_type.width for node, node_type in self.types.items()}

        self.blocks = nn.ModuleList()
        for factor in self.factors:
            depth = architecture.depth if any(map(is_measurement, factor.inputs)) else architecture.head_depth
            outputs = sum(self.types[node].n_parameters for node in factor.nodes)
            hidden = [architecture.width] * depth
            self.blocks.append(Block(self.width(factor.inputs), hidden, outputs, architecture.dropout))

    def _shape(self, measurement: str, spec: NetworkSpec) -> tuple[int, ...]:
        row = spec.shapes.row
        return (len(self.parts[measurement]), *row[1:]) if self.parts else row

    def width(self, nodes: Iterable[str]) -> int:
        return sum(self.widths[node] for node in nodes)

    def part(self, measurement: str, x: Tensor) -> Tensor:
        return x[:, self.parts[measurement]] if self.parts else x

    def infer(self, x: Tensor, generator: torch.Generator | None = None) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Each node's parameters and embedding. With a generator, latents are sampled and units dropped.

        A block that takes a nuisance reads the estimator's output in training too, as it will in use.
        """
        parameters: dict[str, Tensor] = {}
        values = {name: encoder(self.part(name, x)) for name, encoder in self.encoders.items()}
        for factor, block in zip(self.factors, self.blocks, strict=True):
            outputs = block(side_by_side([values[u] for u in factor.inputs]), generator).float()
            sizes = [self.types[node].n_parameters for node in factor.nodes]
            for node, output in zip(factor.nodes, outputs.split(sizes, -1) if sizes[1:] else [outputs], strict=True):
                parameters[node] = output
                if is_latent(node) and generator is not None:
                    values[node] = self.types[node].sample(output, generator)
                elif is_latent(node) or node in self.read:
                    values[node] = self.types[node].expect(output)
        return parameters, values

    def forward(self, x: Tensor, nodes: tuple[str, ...] = ()) -> Tensor:
        """The predictions for raw rows or, if `nodes` are named, those nodes' embeddings."""
        scaled = self.scaler(x)
        rows = scaled.shape[: scaled.ndim - x.ndim + 1]  # Stacked networks add an axis.
        parameters, values = self.infer(scaled.flatten(0, len(rows) - 1))
        if nodes:
            return torch.unflatten(side_by_side([values[node] for node in nodes]), 0, rows)
        return self.label_scaler.inverse(torch.unflatten(self.head.predict(parameters[LABEL]), 0, rows))
