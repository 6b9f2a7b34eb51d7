"""Small environments and streams that several test files share."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import nn

from agog import Recorder, Reward, Transitions
from agog.checkpoint.migrations import _holding
from agog.steps import Steps
from agog.transitions import map_leaves


class Counting(gym.Env):
    """Shows (env, episode, step), in one array that it reuses. Odd episodes are truncated."""

    observation_space = spaces.Box(0, 1e6, (3,))
    action_space = spaces.Discrete(2)

    def __init__(self, index=0, length=3, reuse=False):
        self.length, self.reuse = length + index, reuse
        self.obs = np.array([index, -1, 0], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[1:] = self.obs[1] + 1, 0
        return self.obs if self.reuse else self.obs.copy(), {}

    def step(self, action):
        self.obs[2] += 1
        done, odd = self.obs[2] == self.length, self.obs[1] % 2 == 1
        obs = self.obs if self.reuse else self.obs.copy()
        return obs, float(self.obs[2]), bool(done and not odd), bool(done and odd), {}


class Lock(gym.Env):
    """A combination lock: a wrong digit goes back to the start, and only opening it pays."""

    action_space = spaces.Discrete(3)

    def __init__(self, digits=10, chatty=False):
        self.code = np.random.default_rng(0).integers(3, size=digits)
        self.observation_space = spaces.Discrete(digits + 1)
        if chatty:
            print("a lock was made")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right = 0
        return 0, {}

    def step(self, action):
        self.right = self.right + 1 if action == self.code[self.right] else 0
        opened = self.right == len(self.code)
        return self.right, float(opened), opened, False, {}


class Cue(gym.Env):
    """Shows a cue, then blanks; the last action must repeat the cue."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.age = self.np_random.integers(2), 0
        return 1 + self.cue, {}

    def step(self, action):
        self.age += 1
        right = self.age == 4 and action == self.cue
        return 0, float(right), self.age == 4, False, {}


class Aim(gym.Env):
    """One step with a mixed action: aim at the target and name its side."""

    observation_space = spaces.Dict(target=spaces.Box(10, 20, ()))
    action_space = spaces.Dict(aim=spaces.Box(10, 20, (1,)), side=spaces.Discrete(2, start=-1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = {"target": np.float32(self.np_random.uniform(10, 20))}
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = abs(action["aim"][0] - self.obs["target"])
        right = action["side"] == (-1 if self.obs["target"] < 15 else 0)
        return self.obs, right - miss / 5, True, False, {"is_success": right and miss < 2.5}


class Broken(Counting):
    def step(self, action):
        obs, *rest = super().step(action)
        return obs * (np.nan if self.obs[1] == 2 else 1), *rest


gym.register("Counting-v0", Counting)
gym.register("Lock-v0", Lock, max_episode_steps=40)
gym.register("Cue-v0", Cue)
gym.register("Aim-v0", Aim)
gym.register("Broken-v0", Broken)


def random_steps(observation_space, action_space, time=8, envs=3, seed=0, ends=0.1):
    """Transitions drawn from the spaces. Each `obs` is the `next_obs` before it."""

    def draw(space, rows):
        batched = batch_space(space, envs)
        batched.seed(seed)
        return map_leaves(lambda *drawn: np.stack(drawn), *(batched.sample() for _ in range(rows)))

    seen, rng = draw(observation_space, time + 1), np.random.default_rng(seed)
    return Transitions(
        obs=map_leaves(lambda values: values[:-1].copy(), seen),
        action=draw(action_space, time),
        next_obs=map_leaves(lambda values: values[1:].copy(), seen),
        reward=np.zeros((time, envs)),
        terminated=rng.random((time, envs)) < ends,
        truncated=np.zeros((time, envs), bool),
    )


def random_walk(envs, time, blocks=1, seed=0):
    """Yield blocks of a vector environment's transitions under random actions."""
    recorder = Recorder(envs)
    recorder.reset(envs.reset(seed=seed)[0])
    actions = batch_space(envs.single_action_space, envs.num_envs)
    actions.seed(seed)
    for _ in range(blocks):
        for _ in range(time):
            action = actions.sample()
            recorder.step(action, *envs.step(action))
        yield recorder.take()


def same(first, second):
    """Whether two captured states are equal, array for array."""
    from agog.checkpoint import dumps

    return dumps("state", 1, first) == dumps("state", 1, second)


class Spy(Reward):
    """Keeps what it is shown, and pays a fixed function of it."""

    def __init__(self, context):
        super().__init__(context)
        self.blocks = []

    def score(self, steps, memory):
        return 1 + steps.next_obs.reals.sum(-1)

    def remember(self, steps):
        self.blocks.append(steps)

    def steps(self):
        return Steps.concatenate(self.blocks)


class Flat(nn.Linear):
    """An encoder for a flat Box."""

    def __init__(self, space):
        super().__init__(space.shape[0], 5)


def as_version(version, state):
    """An engine's state, under the names that this version had."""
    old = {"hasher": "grain", "episodic_counts": "recall"} if version < 4 else {}
    if version < 4:  # the noise filter was wonder's
        state = dict(state)
        noise_filter = state.pop("noise_filter")
        for wonder in _holding(state["reward"], "recurrence", "usual_miss"):
            wonder["judge"] = noise_filter
        new = "noise_filter", "bonus_keys", "encoder"
        state["options"] = {k: v for k, v in state["options"].items() if k not in new}
    pending = state["pending"] and state["pending"][: 2 if version < 4 else None]
    return {old.get(key, key): value for key, value in state.items()} | {"pending": pending}
