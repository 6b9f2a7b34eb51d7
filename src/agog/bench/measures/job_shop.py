"""A job shop's makespan by seconds of training, beside MaskablePPO and dispatching rules."""

import time
from collections import deque
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch

import agog
from agog.bench.measures import Row, Rows
from agog.envs.job_shop import JobShop
from agog.errors import require
from agog.settings import checked

SEEDS = (10, 11, 12)
SHARES = (0.25, 0.5, 1.0)  # of its time, at which each learner is scored
# name: envs, settings. The last has the sizes and rates of agog's defaults.
TUNINGS: dict[str, tuple[int, dict[str, Any]]] = {
    "defaults": (1, {}),
    "16 envs": (16, {"n_steps": 36, "batch_size": 144, "n_epochs": 4, "learning_rate": 2e-3}),
    "32 envs": (
        32,
        {"n_steps": 128, "batch_size": 512, "n_epochs": 3, "learning_rate": 2e-3, "ent_coef": 0.03},
    ),
}
# Each dispatches the allowed job with the lowest figure.
RULES: dict[str, Callable[[JobShop, int], float]] = {
    "first come": lambda shop, job: shop.job_free[job],
    "shortest operation": lambda shop, job: shop.waiting[job][1],
    "most work left": lambda shop, job: -shop.job_work[job],
}


class Audited(gym.wrappers.FlattenObservation):
    """Counts illegal actions, and keeps the latest makespans, for every env of a run."""

    illegal = 0
    makespans: deque[int] = deque(maxlen=100)  # noqa: RUF012

    def __init__(self) -> None:
        self.shop = JobShop()
        super().__init__(self.shop)

    def action_masks(self) -> np.ndarray:
        return self.shop.action_masks()

    def observation(self, observation: Any) -> Any:
        return observation.ravel()  # Gymnasium's own takes as long as the step

    def step(self, action: Any) -> Any:
        if not (allowed := self.action_masks())[action]:
            Audited.illegal, action = Audited.illegal + 1, allowed.argmax()
        result = super().step(action)
        if result[2]:
            self.makespans.append(result[4]["makespan"])
        return result


def play(choose: Callable[[Any, Audited], Any]) -> int:
    env, over = Audited(), False
    obs, _ = env.reset()
    while not over:
        obs, _, over, _, _ = env.step(choose(obs, env))
    return env.makespans.pop()


def scored(choose: Callable[[Any, Audited], Any], seconds: float, steps: int) -> Row:
    """`makespan` is the greedy policy's, and `training` the mean of the last 100 episodes."""
    training = float(np.mean(Audited.makespans)) if Audited.makespans else np.nan
    return {"cpu_seconds": seconds, "steps": steps, "makespan": play(choose), "training": training}


def train_agog(seed: int, seconds: float) -> Row:
    """Stop while there is still time for a rollout, so that the limit is kept."""

    def in_time(_: Any) -> bool:
        marks.append(time.process_time())
        return marks[-1] + 1.5 * (marks[-1] - marks[-2]) < marks[0] + seconds

    Audited.makespans.clear()
    with TemporaryDirectory() as folder:
        marks, out_of_reach = [time.process_time()], round(1e6 * seconds)
        run = agog.train(Audited, steps=out_of_reach, seed=seed, out=folder, callback=in_time)
        spent, policy = time.process_time() - marks[0], agog.load_policy(folder, greedy=True)
    steps = run.summary["steps"]
    return scored(lambda obs, env: policy(obs, action_mask=env.action_masks()), spent, steps)


def train_rival(tuning: str, seed: int, limits: list[float]) -> list[Row]:
    """Score one run after the first update that ends beyond each limit."""
    from stable_baselines3.common.vec_env import DummyVecEnv

    def choose(obs: Any, env: Audited) -> Any:
        return model.predict(obs, action_masks=env.action_masks(), deterministic=True)[0]

    Audited.makespans.clear()
    (count, settings), learner = TUNINGS[tuning], require("sb3_contrib", "dev").MaskablePPO
    started, rows = time.process_time(), []
    model = learner(
        "MlpPolicy", DummyVecEnv([Audited] * count), seed=seed, device="cpu", **settings
    )
    for limit in limits:
        while (spent := time.process_time() - started) < limit:
            model.learn(1, reset_num_timesteps=False)  # one rollout and its update
        rows.append(scored(choose, spent, model.num_timesteps))
        started = time.process_time() - spent
    return rows


def measure(
    *,
    seconds: Annotated[float, "Of CPU, for each of MaskablePPO's runs. agog gets half."] = 10.0,
) -> Rows:
    limits = [share * checked("seconds", seconds, float, low=0.01) for share in SHARES]
    torch.set_num_threads(1)
    # Imports and compiled loops are loaded before any clock starts.
    train_rival("16 envs", 0, [0.01])
    with TemporaryDirectory() as folder:
        agog.train(Audited, steps=20_000, out=folder)

    rng = np.random.default_rng(0)
    draws = [play(lambda _, env: rng.choice(_allowed(env))) for _ in range(200)]
    yield {"rule": "random legal play", "makespan": float(np.mean(draws))}
    for name, rule in RULES.items():
        yield {"rule": name, "makespan": play(_dispatcher(rule))}

    runs: dict[str, Callable[[int], list[Row]]] = {
        f"MaskablePPO, {name}": lambda seed, name=name: train_rival(name, seed, limits)  # type: ignore[misc]
        for name in TUNINGS
    }
    runs["agog"] = lambda seed: [train_agog(seed, limit / 2) for limit in limits]
    means, illegal = {}, {}
    for name, run in runs.items():
        Audited.illegal = 0
        by_limit = list(zip(*map(run, SEEDS), strict=True))
        means[name] = [
            {k: float(np.mean([r[k] for r in rows])) for k in rows[0]} for rows in by_limit
        ]
        illegal[name] = Audited.illegal
        for mean, rows in zip(means[name], by_limit, strict=True):
            each = " ".join(str(row["makespan"]) for row in rows)
            yield {"learner": name, **mean, "by_seed": each, "illegal": illegal[name]}
    for ours, *theirs in zip(means.pop("agog"), *means.values(), strict=True):
        rival = min(theirs, key=lambda row: row["makespan"])
        quick = 2 * ours["cpu_seconds"] <= rival["cpu_seconds"]
        yield {
            "agog_seconds": ours["cpu_seconds"],
            "agog": ours["makespan"],
            "rival_seconds": rival["cpu_seconds"],
            "best_rival": rival["makespan"],
            "ok": quick and ours["makespan"] <= rival["makespan"] and not illegal["agog"],
        }


def _allowed(env: Audited) -> list[int]:
    return np.flatnonzero(env.action_masks()).tolist()


def _dispatcher(rule: Callable[[JobShop, int], float]) -> Callable[[Any, Audited], int]:
    return lambda _, env: min(_allowed(env), key=lambda job: rule(env.shop, job))
