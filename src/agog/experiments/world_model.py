"""Vision, memory and a linear controller, in the real world or in a dream (2018).

Both worlds are ours. In one, a stripe drifts round a picture, and a frame does not show which way.
The other, a row of rooms with a noisy TV, compares what curiosity and chance gather for a model.
"""

import numpy as np
import torch
from torch import nn

from agog.agents.model_based.world_model import genes
from agog.encoders.variational import Vae
from agog.envs.puzzles import Gallery
from agog.experiments import Outcome, Result, at_least, at_most, near, reported
from agog.experiments._runs import puzzle, returns, trained, training
from agog.history import History
from agog.models.mixture_density import MixtureDensity
from agog.models.next_step import NextStepModel
from agog.spaces import Layout
from agog.steps import Steps
from agog.training.config import Limits
from agog.transitions import Transitions
from agog.util.plots import Chart, Series

SMALL = {"gather": 4096, "vision_updates": 150, "memory_updates": 400}
CONTROLLERS = {
    "z and h": (30_000, {}),
    "z alone": (30_000, {"memory": False}),
    "z and h, evolved in the dream": (24_000, {"dream": True}),
}
EPISODES, GATHERED = 200, 16_384
GATHERERS: dict[str, tuple[str, str, dict]] = {
    "chance": ("q-learning", "none", {"epsilon": 1.0, "patience": 1e12}),
    "prediction-error": ("q-learning", "prediction-error", {}),
    "learning-progress": ("q-learning", "learning-progress", {}),
    "the agent's own gatherer": ("world-model", "wonder", {"gather": GATHERED}),
}


def run(seed: int = 0, full: bool = False) -> Outcome:
    task, scores, series = puzzle("Drift"), {}, []
    for name, (steps, settings) in CONTROLLERS.items():
        done = trained(task, "world-model", Limits(steps), seed, **SMALL, **settings)
        scores[name] = returns(done.agent, task, EPISODES, seed)
        series.append(done.curve(name))
    reach = {name: 1.96 * score.std(ddof=1) / EPISODES**0.5 for name, score in scores.items()}
    blind = scores["z alone"].mean() + reach["z alone"]
    bits = {name: held_out_bits(*how, seed) for name, how in GATHERERS.items()}
    results = [
        *published_sizes(),
        *(
            at_least(
                f"gap between 95% intervals: {name}, over z alone",
                scores[name].mean() - reach[name] - blind,
                0,
            )
            for name in list(scores)[::2]
        ),
        *(reported(f"real return: {name}", score.mean()) for name, score in scores.items()),
        *(
            at_most(f"held-out bits: {name} / chance", bits[name] / bits["chance"], 0.9)
            for name in list(bits)[2:]
        ),
        *(reported(f"held-out bits: {name}", value) for name, value in bits.items()),
    ]
    gathered = [Series("bits", list(bits), list(bits.values()))]
    charts = [
        Chart("The drifting stripe", "real steps", "return", series),
        Chart("A model of the rooms", "gathered by", "held-out bits a step", gathered, kind="bar"),
    ]
    return Outcome(results, charts)


def published_sizes() -> list[Result]:
    def size(*modules: nn.Module) -> int:
        return sum(weights.numel() for module in modules for weights in module.parameters())

    with torch.device("meta"):
        vision, memory = Vae(3, 32, 32), MixtureDensity(32, 3, 256)
    one_bias = size(memory.cell, memory.mixture) - memory.cell.bias_hh.numel()
    return [
        near("weights of the vision", size(vision), 4_348_547, 0, "4,348,547"),
        near("weights of the memory, with one LSTM bias", one_bias, 422_368, 0, "422,368"),
        near("weights of the controller", genes(32, 256, 3), 867, 0, "867"),
    ]


def held_out_bits(agent: str, reward: str, settings: dict, seed: int) -> float:
    """Train a model on what an agent gathers, and test it on every door of every room."""
    with training(puzzle("Gallery"), agent, Limits(GATHERED), seed, reward, **settings) as done:
        gathered = History(done.folder)[:GATHERED]
    world, rows = Gallery(), []
    world.reset(seed=seed)
    for room, door, _ in np.ndindex(Gallery.ROOMS, 4, 8):
        world.room = room
        rows.append((world.view(), door, world.step(door)[0]))
    obs, action, after = (np.array(column)[:, None] for column in zip(*rows, strict=True))
    zeros = np.zeros(action.shape)
    test = Transitions(
        obs=obs, action=action, next_obs=after, reward=zeros, terminated=zeros, truncated=zeros
    )
    layouts = Layout.of_observations(world.observation_space), Layout.of_actions(world.action_space)
    model = NextStepModel(layouts[0].shape, layouts[1].shape, np.random.default_rng(seed))
    for _ in range(5):
        model.learn(Steps.check(gathered, *layouts))
    return float(model.bits(Steps.check(test, *layouts)).mean())
