"""Agents that share one policy, on the real PettingZoo."""

from contextlib import ExitStack

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary

import agog
from agog.envs.task import Task
from agog.spaces.components import Components
from agog.training.building import Run
from agog.training.config import Limits, RunConfig
from agog.training.evaluation import evaluate
from agog.training.process_group import ALONE
from agog.training.run import resume, train

pettingzoo = pytest.importorskip("pettingzoo")
LIVES = {"early": (0, 2), "whole": (0, 6), "late": (3, 5), "never": (9, 9)}  # joins, leaves


class Choir(pettingzoo.ParallelEnv):
    """Each agent is paid 1 for singing the note that it sees. The next note up is forbidden."""

    metadata, render_mode = {"name": "choir"}, None
    possible_agents = tuple(LIVES)

    def observation_space(self, agent):
        return Dict(note=Discrete(4), time=Discrete(7), action_mask=MultiBinary(4))

    def action_space(self, agent):
        return Discrete(4)

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.time = 0
        return self._look(()), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(actions[agent] != (self.notes[agent] + 1) % 4 for agent in actions), "illegal"
        paid = {agent: float(actions[agent] == self.notes[agent]) for agent in actions}
        self.time += 1
        obs = self._look(actions)
        over = {agent: agent not in self.agents for agent in obs}
        rewards = {agent: paid.get(agent, 0.0) for agent in obs}
        return obs, rewards, over, dict.fromkeys(obs, False), {agent: {} for agent in obs}

    def _look(self, acted):
        self.agents = [agent for agent, life in LIVES.items() if self.time in range(*life)]
        self.notes = {a: self.rng.integers(4) for a in LIVES if a in acted or a in self.agents}
        return {
            agent: {"note": n, "time": self.time, "action_mask": np.arange(4) != (n + 1) % 4}
            for agent, n in self.notes.items()
        }


class Unequal(Choir):
    def action_space(self, agent):
        return Discrete(5 if agent == "late" else 4)


def plan(env, steps=100, noise=None, **overrides):
    return RunConfig(Task.of(env, noise=noise), Limits(steps), overrides=overrides)


@pytest.mark.parametrize("noise", [None, "sticky"])
def test_a_row_takes_fillers_while_its_agent_is_absent(noise):
    with ExitStack() as stack:
        collector = Run(plan(Choir, noise=noise, num_envs=9), stack, ALONE).collector
        assert collector.num_envs == 8
        restarted = []
        for _ in range(14):
            collector.step(Components(np.zeros((8, 1), np.int32), np.zeros((8, 0))))
            restarted.append(collector.restarted)
        steps, bonus = collector.collect()
    times = np.arange(14) % 7
    present = np.array([[time in range(*life) for life in LIVES.values()] * 2 for time in times])
    assert (steps.valid == present).all() and collector.steps == 40
    assert (restarted[:-1] == present[1:] & ~present[:-1]).all()
    assert (steps.obs["time"] == times[:, None])[present].all()
    assert (steps.next_obs["time"] == times[:, None] + 1)[present].all()
    assert not bonus[~present].any() and not steps.reward[~present].any()
    # In the order of starting, though one agent never starts.
    assert [episode.length for episode in collector.tracker.settled] == [2, 6, 2, 6, 2, 2] * 2


def test_a_shared_policy_learns_and_is_resumed_evaluated_and_loaded(tmp_path):
    config = plan(f"{__name__}:Choir", 1, num_envs=16, rollout=32)
    train(config, tmp_path)
    assert (
        evaluate(tmp_path, episodes=120)["return"] < 1.5
    )  # chance earns 10/9, and the best is 10/3
    resume(tmp_path, Limits(4000))
    assert evaluate(tmp_path, episodes=120)["return"] > 3
    policy, obs = agog.load_policy(tmp_path, greedy=True), Choir().reset(seed=0)[0]["whole"]
    assert policy(obs) == obs["note"]


def test_an_aec_env_is_converted_if_its_agents_act_at_once(tmp_path):
    rps = pytest.importorskip("pettingzoo.classic.rps.rps")
    assert train(plan(rps.env, 200, num_envs=4), tmp_path)["episodes"] >= 8


def test_what_cannot_share_a_policy_is_refused_before_a_folder_is_made(tmp_path):
    tictactoe = pytest.importorskip("pettingzoo.classic.tictactoe.tictactoe")
    for env, cause in [
        (tictactoe.env, "its agents take turns"),
        (Unequal, r"action_space of 'late' is Discrete\(5\)"),
        (Choir(), "give the function that makes"),
    ]:
        with pytest.raises(agog.AgogError, match=cause):
            train(plan(env), tmp_path / "run")
    assert not (tmp_path / "run").exists()
