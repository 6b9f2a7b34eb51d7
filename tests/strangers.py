"""Spaces of every kind, and an environment over them that has odd habits or one fault."""

from collections import OrderedDict
from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from hypothesis import strategies as st

from agog.envs.task import Task
from agog.transitions import map_leaves

leaves = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-3, 3)),
    st.just(spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-2, 0]])),
    st.builds(spaces.MultiBinary, st.sampled_from([3, [2, 2]])),
    st.builds(spaces.Box, st.just(-1), st.just(1), st.sampled_from([(), (3,), (2, 2)])),
    st.just(spaces.Box(-2, 5, (2,), int)),
)
nested = st.recursive(
    leaves,
    lambda inner: (
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)
        | st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
    ),
    max_leaves=5,
)


class Unreadable:
    def __getattr__(self, name):
        raise RuntimeError("an unused value was read")


def each(change):
    """Change every array of an observation."""
    return lambda obs: map_leaves(change, obs)


def with_extras(obs):
    if not isinstance(obs, dict):
        return obs
    return OrderedDict(extra=Unreadable(), **{k: with_extras(obs[k]) for k in reversed(obs)})


def into_shared(obs, shelf={}):  # noqa: B006
    """Every env writes into the same arrays."""

    def write(values, places=iter(range(99))):  # noqa: B008
        values = np.asarray(values)
        array = shelf.setdefault((next(places), values.shape, values.dtype), values.copy())
        array[...] = values
        return array

    return map_leaves(write, obs)


def into_shared_info(info, shelf={}):  # noqa: B006
    shelf.clear()
    shelf.update(info)
    return shelf


# Each changes the form of one returned value, and not its meaning.
HABITS = {
    "lists": ("obs", each(lambda values: np.asarray(values).tolist())),
    "float64": ("obs", each(lambda values: np.asarray(values, np.float64))),
    "tensors": ("obs", each(lambda values: torch.tensor(np.asarray(values)))),
    "extra keys": ("obs", with_extras),
    "shared arrays": ("obs", into_shared),
    "reward array": ("reward", lambda reward: np.array([reward])),
    "reward tensor": ("reward", lambda reward: torch.tensor([[reward]], requires_grad=True)),
    "reward float32": ("reward", np.float32),
    "numpy flag": ("terminated", np.bool_),
    "whole flag": ("terminated", int),
    "flag array": ("truncated", lambda flag: np.array([flag])),
    "ragged info": ("info", lambda info: {**info, "trail": np.arange(info["age"]), 3: None}),
    "unreadable info": ("info", lambda info: {**info, "position": Unreadable(), "_age": "x"}),
    "shared info": ("info", into_shared_info),
    "spoils the action": ("action", None),
}
ERRORS = EOFError, BrokenPipeError, OSError, SystemExit, StopIteration, MemoryError, KeyError


def raising(kind):
    def deep_in_the_simulator(_):
        raise kind("lost contact")

    return deep_in_the_simulator


def first_array(change):
    """Change only the first array of an observation."""

    def changed(obs):
        changes = iter([change])
        return map_leaves(lambda values: next(changes, np.asarray)(values), obs)

    return changed


# The value that each changes, how, and what the message must say.
FAULTS = {
    **{
        kind.__name__: ("result", raising(kind), rf"(?s){kind.__name__}.*deep_in_the_simulator")
        for kind in ERRORS
    },
    "too few": ("result", lambda result: result[:-1], "old Gym API"),
    "too many": ("result", lambda result: (*result, {}), "old Gym API"),
    "nothing": ("result", lambda _: None, "old Gym API"),
    "no info": ("info", lambda _: None, "info is None"),
    "no obs": ("obs", lambda _: None, "obs.* is (None|missing)"),
    "empty obs": ("obs", lambda _: {}, "obs.* is ({}|missing)"),
    "shape": ("obs", first_array(lambda values: np.stack([values] * 7)), r"obs.* has shape \(7,"),
    "ragged": ("obs", first_array(lambda _: [[1], [1, 2]]), "obs.*not an array of numbers"),
    "text": ("obs", first_array(lambda values: np.asarray(values).astype(str)), "not an array of"),
    "complex": ("obs", first_array(lambda values: values + 1j), "obs.*not an array of numbers"),
    **{
        f"reward {bad!r}": ("reward", lambda _, bad=bad: bad, "reward is .*, not one finite number")
        for bad in (None, np.nan, -np.inf, "1.0", np.ones(2), [], {}, 1j, np.array([np.nan]))
    },
    **{
        f"{flag} {bad!r}": (flag, lambda _, bad=bad: bad, f"{flag} is .*, not True or False")
        for flag, bad in [
            ("terminated", None),
            ("terminated", "no"),
            ("terminated", np.nan),
            ("truncated", 0.5),
            ("truncated", np.zeros(2, bool)),
        ]
    },
}


class Stranger(gym.Env):
    """Shows random observations. Copy number `culprit` commits `fault` from its call `when` on."""

    def __init__(self, seen, actions, made, habits=(), fault=None, culprit=0, when=0):
        self.observation_space, self.action_space = deepcopy(seen), actions
        self.habits = [HABITS[name] for name in habits]
        self.fault = fault if len(made()) == culprit else None
        self.calls, self.when, self.open = 0, when, True
        made().append(self)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.age = 0
        return self._told("reset", obs=self.observation_space.sample(), info={"age": 0})

    def step(self, action):
        self.age += 1
        reward = float(spaces.flatten(self.action_space, action)[0] > 0)
        if ("action", None) in self.habits:
            map_leaves(lambda values: isinstance(values, np.ndarray) and values.fill(0), action)
        over = bool(self.np_random.random() < 0.2)
        flags = {"terminated": over, "truncated": self.age == 4}
        info = {"age": self.age, **({"is_success": reward > 0} if over else {})}
        obs = self.observation_space.sample()
        return self._told("step", obs=obs, reward=reward, **flags, info=info)

    def close(self):
        self.open = False

    def _told(self, call, **values):
        self.calls, self.last_call = self.calls + 1, call
        due = [self.fault[:2]] if self.fault and self.calls > self.when else []
        changes = [habit for habit in self.habits if not due or habit[0] != due[0][0]] + due
        for field, change in changes:
            if field in values:
                values[field] = change(values[field])
        result = tuple(values.values())
        return dict(changes).get("result", tuple)(result)


def stranger(seen, actions, noise=None, keys=None, limit=None, kind=Stranger, **traits):
    """Register such an env. Returns its task, and the list that its copies will join."""
    made = []
    gym.registry.pop("Stranger-v0", None)
    traits |= {"seen": seen, "actions": actions, "made": lambda: made}
    gym.register("Stranger-v0", lambda: kind(**traits), max_episode_steps=limit)
    return Task("Stranger-v0", noise=noise, keys=keys), made


# One habit for each value, since two might not go together.
habits = st.lists(st.sampled_from(list(HABITS)), min_size=1, unique_by=lambda name: HABITS[name][0])
