"""No agent sends an illegal action, wherever the mask comes from."""

from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit

import agog
from agog.envs.faults import EnvError
from agog.envs.task import Task
from agog.iq import domain_test
from agog.spaces.components import Components
from agog.training.config import Limits, RunConfig
from agog.training.evaluation import evaluate
from agog.training.process_group import ALONE
from agog.training.run import Run, train

FORMS = {
    "bool": lambda parts: np.concatenate(parts),
    "float": lambda parts: np.concatenate(parts).astype(np.float32),
    "list": lambda parts: np.concatenate(parts).tolist(),
    "tensor": lambda parts: torch.tensor(np.concatenate(parts)),
    "tuple": lambda parts: tuple(part.astype(np.int8) for part in parts),
    "empty": lambda parts: np.zeros(sum(map(len, parts)), bool),
    "short": lambda parts: np.concatenate(parts)[1:],
    "logits": lambda parts: np.where(np.concatenate(parts), 0, -np.inf),
    "text": lambda parts: "all",
}


class Doors(gym.Env):
    """Some doors are open at each step, and none at the end. A shut one raises."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, source="info", form="bool", sizes=(4,), render_mode=None):
        self.source, self.form, self.sizes, self.render_mode = source, form, sizes, render_mode
        several = MultiDiscrete(sizes, start=[-1] * len(sizes))
        self.action_space = several if len(sizes) > 1 else Discrete(sizes[0], start=-1)
        shown = {"action_mask": MultiBinary(sum(sizes))} if source == "obs" else {}
        self.observation_space = Dict(time=Discrete(6), **shown)
        if source == "method":
            self.action_masks = self.mask

    def mask(self):
        assert self.time < 5 or self.source != "method", "asked after the end"
        return FORMS[self.form](self.open)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._next()

    def step(self, action):
        for doors, door in zip(self.open, np.atleast_1d(action), strict=True):
            assert doors[door + 1], f"illegal move {action}"
        self.time += 1
        obs, info = self._next()
        return obs, float(np.max(action) > 0), self.time == 5, False, info

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)

    def _next(self):
        self.open = [self.np_random.permutation(n) < 2 * (self.time < 5) for n in self.sizes]
        told = {} if self.source == "method" else {"action_mask": self.mask()}
        return (
            ({"time": self.time, **told}, {})
            if self.source == "obs"
            else ({"time": self.time}, told)
        )


gym.register("Doors-v0", Doors, max_episode_steps=20)


def plan(agent="ppo", noise=None, keys=None, **options):
    task, small = Task("Doors-v0", options, noise, keys), {"num_envs": 4}
    small |= {"rollout": 16} if agent == "ppo" else {}
    return RunConfig(task, Limits(150), "none", agent, overrides=small)


@pytest.mark.parametrize(
    "options",
    [
        {"source": "obs"},
        {"source": "obs", "keys": ["time"], "sizes": (3, 4)},
        {"source": "method", "form": "list"},
        {"source": "method", "form": "tuple", "sizes": (3, 4), "noise": "remote"},
        {"source": "obs", "noise": "remote"},
        {"form": "tuple", "sizes": (3, 4), "noise": "sticky"},
        {"form": "float", "noise": "sticky"},
        {"form": "tensor", "agent": "q-learning"},
    ],
    ids=str,
)
def test_training_and_evaluation_keep_to_the_mask(options, tmp_path):
    assert train(plan(**options), tmp_path)["episodes"] >= 8
    assert evaluate(tmp_path, episodes=8)["episodes"] == 8


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("options", "keys", "noise"),
    [
        ({"source": "info"}, None, "sticky"),
        ({"source": "info", "form": "tuple", "sizes": (3, 4)}, None, "remote"),
        ({"source": "obs"}, ["time"], None),
        ({"source": "method"}, None, None),
    ],
)
def test_a_users_vector_env_gets_only_legal_actions(mode, options, keys, noise):
    makers = [lambda limit=limit: TimeLimit(Doors(**options), limit) for limit in (2, 3, 9)]
    task = Task.of(SyncVectorEnv(makers, autoreset_mode=mode), keys=keys, noise=noise)
    with ExitStack() as stack:
        collector = Run(RunConfig(task, reward="none"), stack, ALONE).collector
        parts = len(collector.actions.shape.sizes)
        for step in range(60):
            collector.step(Components(np.ones((3, parts), np.int32), np.zeros((3, 0))))
            if step % 20 == 1:  # just after an episode's end
                collector.restart()
    assert collector.masks.seen and len(collector.tracker.ended) > 20


def test_the_engine_gets_what_was_executed_and_the_agent_what_it_chose(monkeypatch):
    with ExitStack() as stack:
        collector = Run(plan(), stack, ALONE).collector
        told, observe = [], collector.curiosity.observe
        spy = lambda steps, **options: told.append(steps) or observe(steps, **options)  # noqa: E731
        monkeypatch.setattr(collector.curiosity, "observe", spy)
        masks = []
        for _ in range(7):
            masks.append(collector.action_mask)
            collector.step(Components(np.full((4, 1), 3, np.int32), np.zeros((4, 0))))
        steps, _ = collector.collect()
    masks = np.array(masks)
    assert masks.sum(2)[:, 0].tolist() == [2, 2, 2, 2, 2, 4, 2]  # the filler may do anything
    assert (steps.action == 2).all()
    assert (told[0].action == np.where(masks[..., 3], 3, masks.argmax(2)) - 1).all()
    assert (told[0].action != 2).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"form": "empty"}, "env 0 allows nothing, though"),
        ({"form": "empty", "noise": "remote"}, "allows nothing"),
        ({"form": "empty", "sizes": (3, 4)}, "allows nothing in part 0"),
        ({"form": "short", "source": "method"}, "has length 3, but the action has 4 values"),
        ({"form": "logits"}, "holds -inf"),
        ({"form": "text"}, "is 'all', not an array"),
    ],
)
def test_a_bad_mask_is_named_before_a_folder_is_made(options, cause, tmp_path):
    with pytest.raises(EnvError, match=cause):
        train(plan(**options), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("source", ["obs", "info"])
def test_a_policy_keeps_to_the_mask_or_asks_for_it(source, tmp_path):
    train(plan("q-learning", source=source), tmp_path)
    policy, env = agog.load_policy(tmp_path), Doors(source)
    for seed in range(20):
        obs, info = env.reset(seed=seed)
        env.step(policy(obs, action_mask=info.get("action_mask")))
    assert [policy(obs, action_mask=only) for only in np.eye(4)] == [-1, 0, 1, 2]
    if source == "info":
        with pytest.raises(agog.AgogError, match=r"policy\(obs, action_mask=mask\)"):
            policy(obs)


@pytest.mark.parametrize("agent", ["planner", "through-model", "compressed-search"])
def test_an_agent_that_knows_nothing_of_masks_keeps_to_them(agent, tmp_path):
    assert train(plan(agent), tmp_path)["episodes"] >= 8
    assert evaluate(tmp_path, episodes=8)["episodes"] == 8


def test_films_and_comparisons_keep_to_the_mask(cli, tmp_path):
    train(plan("q-learning", source="method"), run := tmp_path / "run")
    assert cli("eval", str(run), "--episodes", "3", "--video", str(tmp_path / "a.gif"))[0] == 0
    agents = {"run": str(run), "stubborn": lambda obs: 0}
    scores = domain_test(agents, situations=2, repeats=2, weights="entropy", success="terminated")
    assert set(scores.values) == {"run", "stubborn", "random"}
