"""Compressed network search (Koutník and others, 2010): evolve a few cosines, not the weights."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from agog.agents.actions import ActionDecoder
from agog.agents.base import Agent, Policy, Setup, check_dense
from agog.agents.collector import Collector
from agog.agents.evolution.strategy import Strategy, Trials
from agog.agents.model_based.experience import tapped
from agog.encoders.dense import Dense
from agog.errors import AgogError
from agog.settings import setting
from agog.spaces.components import Components, Shape, pooled_shape
from agog.steps import Steps
from agog.util import dct


@dataclass(frozen=True)
class Settings:
    num_envs: int = setting(16, low=1)
    population: int = setting(16, low=4)
    coefficients: int = 64  # 0 evolves the weights directly
    width: int = setting(64, low=1)
    spread: float = setting(1.0, low=1e-9)


class Genome:
    """Spreads genes over the arrays of a network with one hidden layer.

    The arrays are the weights from the vector inputs and a bias, from each image, and to the
    outputs. An image keeps its axes, so that neighbouring pixels get similar weights.
    """

    def __init__(self, observations: Shape, outputs: int, width: int, coefficients: int) -> None:
        vector = sum(observations.sizes) + observations.reals + 1
        self.shapes = [
            (width, vector),
            *((width, *pooled_shape(image)) for image in observations.images),
            (outputs, width + 1),
        ]
        self.sizes = [math.prod(shape) for shape in self.shapes]
        if 0 < coefficients < len(self.shapes):
            raise AgogError(f"coefficients must be 0, or at least {len(self.shapes)}")
        self.direct = coefficients == 0
        self.counts = self.sizes if self.direct else self._share(coefficients)
        inputs = sum(self.sizes[:-1]) / width
        self.fan_ins = [inputs] * (len(self.shapes) - 1) + [width + 1]

    def _share(self, coefficients: int) -> list[int]:
        """An array gets genes by the number of its axes that have more than one cell."""
        axes = np.array([max(sum(side > 1 for side in shape), 1) ** 2 for shape in self.shapes])
        counts = 1 + (coefficients - len(axes)) * axes // axes.sum()
        return np.minimum(counts, self.sizes).tolist()

    def weights(self, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return both layers for [candidate, gene] genes, with biases in the last columns.

        Genes of variance 1 give weights of variance 1 / fan-in, directly or through cosines.
        """
        arrays, parts = [], np.split(genes.astype("f"), np.cumsum(self.counts)[:-1], 1)
        for part, shape, fan_in in zip(parts, self.shapes, self.fan_ins, strict=True):
            gain = math.sqrt(math.prod(shape) / part.shape[1] / fan_in)
            array = gain * part if self.direct else dct.expand(gain * part, shape)
            arrays.append(array.reshape(len(genes), shape[0], -1))
        vector, *images, second = arrays
        return np.concatenate([vector[..., :-1], *images, vector[..., -1:]], 2), second


class Network(Policy):
    """Runs a network for each env. Without `candidates`, each is that of the strategy's mean."""

    def __init__(self, agent: "CompressedSearch", num_envs: int, rng: np.random.Generator) -> None:
        super().__init__(agent.setup, num_envs, rng, greedy=True)
        self.agent, self.generation = agent, -1
        self.candidates = np.full(num_envs, -1)

    def decide(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Components:
        strategy = self.agent.strategy
        if self.generation != strategy.generations:
            self.generation = strategy.generations
            self.layers = self.agent.genome.weights(np.vstack([strategy.population, strategy.mean]))
        first, second = (layer[self.candidates] for layer in self.layers)
        hidden = np.tanh(_affine(first, self.agent.seen.encode(obs.pooled()).numpy()))
        return self.agent.decoder.act(_affine(second, hidden))


def _affine(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return (weights[..., :-1] @ inputs[..., None])[..., 0] + weights[..., -1]


class CompressedSearch(Agent):
    """Evolves a policy without memory on whole episodes. It takes no gradients."""

    Settings = Settings
    saved = ("strategy", "seen")

    def __init__(self, setup: Setup) -> None:
        check_dense(setup)
        super().__init__(setup)
        settings, shape = self.settings, setup.observations.shape
        self.decoder, self.seen = (
            ActionDecoder(setup.actions),
            Dense(shape.pooled(), torch.device("cpu")),
        )
        self.genome = Genome(shape, self.decoder.width, settings.width, settings.coefficients)
        genes = sum(self.genome.counts)
        self.strategy = Strategy(genes, settings.population, settings.spread, self.rng)
        self.trials = Trials(self.strategy, settings.num_envs)
        self.network = self.policy(settings.num_envs, self.rng)

    @property
    def interruptible(self) -> bool:
        return not self.trials.started

    def advance(self, collector: Collector) -> dict[str, float]:
        def act(candidates: np.ndarray) -> Components:
            self.network.candidates = candidates
            return self.network.decide(collector.obs, collector.reward, collector.restarted)

        return self.trials.play(tapped(collector, self._adapt), act)

    def _adapt(self, steps: Steps, bonus: np.ndarray) -> None:
        self.seen.adapt(steps.obs[steps.valid].pooled())

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> Network:
        return Network(self, num_envs, rng)
