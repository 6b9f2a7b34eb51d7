"""What each adapter adds to a transition, in µs of CPU time, with `wonder` learning as it goes.

python benchmarks/adapters.py [ADAPTER...]

The environment replays 64 floats and costs almost nothing; its time, bare, is subtracted.
`minigrid` gives curious(PPO)'s share of plain PPO's steps/s instead.
"""

import sys
import time

import gymnasium as gym
import numpy as np
import torch
from sb3_learning import make_model
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import agog
from agog.sb3 import curious

LENGTH = 200
RNG = np.random.default_rng(0)
WALKS = (
    0.1 * RNG.standard_normal((4, 64))[RNG.integers(4, size=(LENGTH + 1, 1024))].cumsum(0)
).astype("f")
SEEN, ACTS = gym.spaces.Box(-99, 99, (64,)), gym.spaces.Discrete(4)


class Replay(gym.Env):
    observation_space, action_space = SEEN, ACTS

    def reset(self, *, seed=None, options=None):
        self.age, self.walk = 0, WALKS[:, RNG.integers(1024)]
        return self.walk[0], {}

    def step(self, action):
        self.age += 1
        return self.walk[self.age], 0.0, False, self.age == LENGTH, {}


def vector_env(count):
    return gym.vector.SyncVectorEnv([Replay] * count)


def stepper(envs, count):
    envs.reset()
    return lambda rows: [envs.step(action) for action in RNG.integers(4, size=(rows, count))]


def vector(count, on):
    return stepper(agog.CuriosityReward(vector_env(count)) if on else vector_env(count), count)


def recorder(count, on):
    envs, engine = vector_env(count), agog.Curiosity(SEEN, ACTS, count)
    record = agog.Recorder(envs, envs.reset()[0])

    def run(rows):
        for action in RNG.integers(4, size=(rows, count)):
            outcome = envs.step(action)
            if on:
                record.step(action, *outcome)
            if len(record) == 32:
                engine.observe(record.take())

    return run


def sb3(algorithm, **settings):
    def build(count, on):
        model = (curious(algorithm) if on else algorithm)(
            "MlpPolicy", DummyVecEnv([Replay] * count), **settings
        )
        return lambda rows: model.learn(rows * count, reset_num_timesteps=False)

    return build


def torchrl(count, on):
    from torchrl.envs import GymWrapper, TransformedEnv

    from agog.torchrl import CuriosityTransform

    envs = gym.vector.SyncVectorEnv([Replay] * count, autoreset_mode="SameStep")
    env = TransformedEnv(GymWrapper(envs), CuriosityTransform() if on else None)
    return lambda rows: env.rollout(rows, break_when_any_done=False)


ADAPTERS = {
    "wrapper": vector,
    "recorder": recorder,
    "ppo": sb3(PPO, n_steps=32, batch_size=32, n_epochs=1, target_kl=1e-12),
    "dqn": sb3(DQN, buffer_size=50_000, learning_starts=0),
    "torchrl": torchrl,
}


def seconds(run, amount):
    started = time.process_time()
    run(amount)
    return time.process_time() - started


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or [*ADAPTERS, "minigrid"]:
        if name == "minigrid":
            runs = [make_model("keycorridor", kind, 0).learn for kind in ("plain", "curious")]
            plain, both = np.sum([[seconds(run, 8192) for run in runs] for _ in range(5)][1:], 0)
            print(
                f"minigrid: plain {32768 / plain:,.0f} steps/s, curious {plain / both:.0%} of that"
            )
            continue
        for count, rows in ((1, 4096), (16, 512), (1024, 32)):
            runs = [ADAPTERS[name](count, on) for on in (False, True)]
            seconds(runs[1], rows if count > 1 else 32)
            bare, both = (seconds(run, rows) for run in runs)
            print(f"{name}, {count} envs: {(both - bare) / rows / count * 1e6:.1f} µs", flush=True)
