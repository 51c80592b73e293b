"""The inference half of a network: encoders, nuisance estimators and the classifier. It needs X alone."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from autobayes.graphs.bayesian import LABEL, is_latent, is_measurement
from autobayes.nets.encoders import ENCODERS, FixedEncoder
from autobayes.nets.layers import Block, joined, probabilities_of
from autobayes.nets.nodes import NODES, NodeType
from autobayes.nets.scalers import SCALERS
from autobayes.nets.spec import NetworkSpec

_INITIALISING = threading.RLock()


@contextmanager
def initialising(seed: int) -> Iterator[None]:
    """Modules built inside start from `seed`, whatever other threads do. The global state is restored."""
    with _INITIALISING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


class Inference(nn.Module):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        blueprint, shapes, architecture = spec.blueprint, spec.shapes, spec.architecture
        variables = blueprint.variables
        self.factors = blueprint.inference
        self.types: dict[str, NodeType] = {LABEL: NODES.get("categorical")(shapes.n_classes)}
        for s, (name, levels) in zip(variables.nuisances, shapes.nuisances, strict=True):
            node_type = NODES.get(name)
            self.types[s] = node_type(levels if node_type.discrete else 1)
        for z in blueprint.latents:
            self.types[z] = NODES.create(architecture.latent, architecture.latent_size)

        self.scaler = SCALERS[architecture.scaling](shapes.row)
        self.parts = dict(zip(variables.measurements, map(list, shapes.parts), strict=False))
        self.read = {u for factor in self.factors for u in factor.inputs}
        # A measurement that is only decoded needs an encoder to take its decoder from, but not its weights.
        classes = [shapes.n_classes] * issubclass(ENCODERS.get(architecture.encoder.name), FixedEncoder)
        self.all_encoders = {
            x: ENCODERS.create(architecture.encoder, self._shape(x, spec), *classes) for x in variables.measurements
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
            outputs = block(joined([values[u] for u in factor.inputs]), generator).float()
            sizes = [self.types[node].n_parameters for node in factor.nodes]
            for node, output in zip(factor.nodes, outputs.split(sizes, -1) if sizes[1:] else [outputs], strict=True):
                parameters[node] = output
                if is_latent(node) and generator is not None:
                    values[node] = self.types[node].sample(output, generator)
                elif is_latent(node) or node in self.read:
                    values[node] = self.types[node].expect(output)
        return parameters, values

    def forward(self, x: Tensor, nodes: tuple[str, ...] = ()) -> Tensor:
        """Class probabilities of raw rows or, if `nodes` are named, those nodes' embeddings."""
        return self.answer(self.scaler(x), nodes)

    def answer(self, scaled: Tensor, nodes: tuple[str, ...] = ()) -> Tensor:
        parameters, values = self.infer(scaled)
        return joined([values[node] for node in nodes]) if nodes else probabilities_of(parameters[LABEL])
