"""Learning to think (Schmidhuber, 2015): a controller learns what to ask its frozen model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agog.agents.base import Setup, check_dense
from agog.agents.collector import Collector
from agog.agents.model_based.experience import Experience, tapped
from agog.agents.ppo import agent as ppo
from agog.agents.ppo.actor import Actor, Decision
from agog.agents.ppo.network import ActorCritic
from agog.errors import AgogError
from agog.models.recurrent import SEQUENCES_AT_ONCE, RecurrentModel
from agog.nets.fused_mlp import FusedMLP
from agog.settings import setting
from agog.spaces import Layout
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.training.loading import load_run


@dataclass(frozen=True)
class Settings(ppo.Settings):
    num_envs: int = setting(16, low=1)
    last_actions: int = 0
    queries: int = 2  # for each action
    model_updates: int = 16  # after each rollout
    continues: str = ""  # the folder of a run on an earlier task


class QueryPolicy(ActorCritic):
    """A controller without memory. Its state is the model's, which it can reach only by asking.

    A query is an input to the model's recurrent cell, run on a scratch copy of that state. The
    cell's new activations are the answer, on which the next query can depend.
    """

    def __init__(
        self, shapes: tuple[Shape, Shape, Shape], settings: Settings, model: RecurrentModel
    ) -> None:
        super().__init__(*shapes, settings.width, memory=False)
        self.fused_mlp = FusedMLP(self.trunk, self.body)
        self.model, self.queries = model, settings.queries
        self.ask = nn.Linear(settings.width, model.width)
        self.hear = nn.Linear(model.width, settings.width, bias=False)

    def forward(
        self, inputs: Components, state: Tensor, restarted: Tensor
    ) -> tuple[Tensor, Tensor]:
        hidden, thought = self.fused_mlp(inputs, self.input_scale), state[:, :-1]
        for _ in range(self.queries):
            thought = self.model.network.cell(self.ask(hidden), thought)
            hidden = hidden + self.hear(thought)
        return self.head(hidden).float(), state


class QueryActor(Actor):
    """Keeps the model's state up to date with what really happens."""

    def __init__(
        self, agent: "Think", num_envs: int, rng: np.random.Generator, greedy: bool
    ) -> None:
        super().__init__(agent, num_envs, rng, greedy)
        self.model, self.needs_reward = agent.model, True
        self.state = self.model.first_state(num_envs)
        self.seen = self.state.new_zeros(num_envs, self.model.seen.width)

    @torch.no_grad()
    def choose(self, obs: Components, reward: np.ndarray, restarted: np.ndarray) -> Decision:
        model = self.model
        assert self.inputs is not None
        hidden = model.step(self.seen, model.done.encode(self.inputs.action), self.state)[1]
        going = hidden.new_tensor(~restarted[:, None])
        self.state = torch.cat([hidden, model.in_units(reward[:, None])], 1) * going
        self.seen = model.seen.encode(obs.pooled())
        return super().choose(obs, reward, restarted)


class Think(ppo.PPO):
    """Alternates: PPO trains the controller with the model frozen, then the model learns."""

    Settings = Settings
    network: QueryPolicy
    saved = ("model", "experience")  # type: ignore[assignment]

    def __init__(self, setup: Setup) -> None:
        check_dense(setup)
        shapes = setup.observations.shape, setup.actions.shape
        if setup.settings.memory:
            raise AgogError("the agent 'think' has no memory but its model's; 'ppo' has its own")
        if setup.network is not None:
            raise AgogError("the agent 'think' has its own network; 'ppo' takes yours")
        if setup.settings.options:
            raise AgogError("the agent 'think' takes each choice whole; 'ppo' can split them")
        self.model = RecurrentModel(*shapes, setup.rng, setup.device)
        super().__init__(setup)
        self.experience = Experience(shapes[0].pooled(), shapes[1], self.rng)

    @classmethod
    def defaults(cls, observations: Layout, actions: Layout) -> Mapping[str, Any]:
        return {}  # not PPO's lower rate for continuous actions, which was chosen for its network

    @classmethod
    def sized(
        cls, observations: Layout, actions: Layout, settings: Any, fixed: Collection[str]
    ) -> Any:
        return super().sized(observations, actions, settings, {*fixed, "options"})

    def new_network(self) -> QueryPolicy:
        return QueryPolicy(self.network_shapes(), self.settings, self.model)

    def policy(self, num_envs: int, rng: np.random.Generator, greedy: bool = False) -> QueryActor:
        return QueryActor(self, num_envs, rng, greedy)

    def advance(self, collector: Collector) -> dict[str, float]:
        fresh: list[tuple[Steps, np.ndarray]] = []
        figures = super().advance(
            tapped(collector, lambda steps, bonus: fresh.append((steps, bonus)))
        )
        for steps, bonus in fresh:
            self.model.adapt(steps)
            self.experience.add(steps.pooled(), bonus)
        for _ in range(0 if collector.stopping else self.settings.model_updates):
            figures["model_bits"] = self.model.train(self.experience.sample(SEQUENCES_AT_ONCE)[0])
        return figures

    def begin(self) -> None:
        """Take over the model and the experience of an earlier task, if one is named."""
        if not (run := self.settings.continues):
            return
        earlier, spaces = (
            load_run(run, last=True).agent,
            (self.setup.observations, self.setup.actions),
        )
        same = (earlier.setup.observations, earlier.setup.actions) == spaces
        if not (isinstance(earlier, Think) and same):
            raise AgogError(f"{run} is not a run of 'think' on the same spaces")
        self.model.restore(earlier.model.state())
        self.experience.restore(earlier.experience.state())
