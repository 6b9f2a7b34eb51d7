"""The GPU against the CPU. Without a GPU these tests are skipped."""

import json
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from toys import random_steps, same

import agog
from agog import Curiosity, Transitions
from agog.envs.task import Task
from agog.experiments._runs import puzzle
from agog.models.next_step import NextStepModel
from agog.models.recurrent import RecurrentModel
from agog.nets import InputEncoder, hardware, seeded
from agog.rewards import REWARDS
from agog.spaces import Layout
from agog.spaces.components import Components, Shape
from agog.steps import Steps
from agog.training.config import Limits, RunConfig
from agog.training.run import train
from agog.transitions import map_leaves, to_numpy

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

PLAIN = spaces.Dict(cells=spaces.MultiDiscrete([3, 4, 2]), place=spaces.Box(-1, 1, (3,)))
SPACES = {
    "reals": (spaces.Box(-1, 1, (5,)), spaces.Box(-1, 1, (2,))),
    "mixed": (
        spaces.Dict(**PLAIN, view=spaces.Box(0, 255, (16, 16, 3), np.uint8)),
        spaces.Discrete(3),
    ),
}
MIXTURE = {"wonder": 1.0, "rnd": 0.5}
BRIEF = "gather=64 vision_updates=2 memory_updates=2 channels=2 population=4"
SHORT = "rollout=32 epochs=1 minibatches=2"
AGENTS = [
    ("ppo", SHORT),
    ("ppo", f"{SHORT} memory=true"),
    ("think", f"{SHORT} model_updates=1"),
    ("through-model", "horizon=2 model_updates=1 plans=2 predict_self=true"),
    ("compressed-search", "population=4"),
    ("world-model", BRIEF),
    ("world-model", f"{BRIEF} dream=true"),
]


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    """By default each device rounds in its own way, which would hide small faults."""
    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: False)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


class Crossings(TorchDispatchMode):
    """Counts the operations that move data between host and GPU."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, result)) if torch.is_tensor(leaf)]
        on_host = isinstance(result, int | float) or any(t.is_cpu and t.ndim for t in tensors)
        self.count += on_host and any(t.is_cuda for t in tensors)
        return result


def on_gpu(steps):
    return Transitions(**map_leaves(lambda x: torch.as_tensor(x, device="cuda"), vars(steps)))


def gap(found, expected):
    """The mean difference, as a share of the mean size."""
    return np.abs(to_numpy(found) - expected).mean() / (np.abs(expected).mean() + 1e-9)


def raw_engine(pair, reward, device, envs=4, **options):
    options |= {"weight": 1, "normalize": False, "learn_every": 1}
    return Curiosity(*pair, envs, reward=reward, device=device, **options)


@pytest.mark.parametrize("sizes", [(3, 1, 5), (3, 5000)])
def test_a_trunk_has_the_cpus_outputs_and_gradients_as_its_statistics_change(sizes):
    rng, shape = np.random.default_rng(0), Shape(sizes, 4, ((3, 20, 20),))
    batch = Components(
        rng.integers(sizes, size=(50, len(sizes)), dtype=np.int32),
        1e9 + rng.normal(size=(50, 4)),  # float32 cannot tell these apart
        (rng.integers(256, size=(50, 3, 20, 20), dtype=np.uint8),),
    )
    found = []
    for device in ("cpu", "cuda"):
        with seeded(np.random.default_rng(0)):
            trunk, gains = InputEncoder(shape, 8).to(device), np.ones(shape.width, np.float32)
        with torch.inference_mode():
            trunk(batch, gains)
        trunk.adapt(batch)
        gains[::2] = 0.3
        outputs = trunk(batch.to(torch.device(device)), gains)
        found.append([outputs, *torch.autograd.grad(outputs.square().sum(), [*trunk.parameters()])])
    assert all(gap(gpu, to_numpy(cpu)) < 1e-4 for cpu, gpu in zip(*found, strict=True))


@pytest.mark.parametrize("kind", SPACES)
@pytest.mark.parametrize("reward", [*REWARDS, MIXTURE], ids=str)
def test_a_reward_pays_as_on_the_cpu_and_its_file_moves_both_ways(reward, kind, tmp_path):
    steps = random_steps(*SPACES[kind], time=96, envs=4)
    steps = replace(steps, valid=np.random.default_rng(0).random((96, 4)) > 0.05)
    engines = {device: raw_engine(SPACES[kind], reward, device) for device in ("cpu", "cuda")}
    for block in (steps[:32], steps[32:64]):
        pay = engines["cuda"].observe(on_gpu(block))
        assert pay.is_cuda and gap(pay, engines["cpu"].observe(block)) < 0.05
    assert engines["cuda"].features().is_cuda
    for source, target in (("cpu", "cuda"), ("cuda", "cpu")):
        engines[source].save(tmp_path / "engine")
        moved = Curiosity.load(tmp_path / "engine", device=target)
        assert same(moved.state(), engines[source].state())
        assert gap(moved.observe(steps[64:]), engines[source].observe(steps[64:])) < 0.01


@pytest.mark.parametrize("reward", ["wonder", "icm", "etd"])
def test_check_reward_runs_there(reward):
    agog.check_reward(reward, *SPACES["mixed"], device="cuda")


@pytest.mark.parametrize("reward", sorted(REWARDS.keys() - {"none", "first-visit"}))
def test_an_update_with_more_minibatches_crosses_to_the_gpu_no_more_often(reward):
    pair, counts = (PLAIN, spaces.Discrete(3)), []
    for rows in (32, 256):
        engine = raw_engine(pair, reward, "cuda", envs=8)
        steps = random_steps(*pair, time=2 * rows, envs=8)
        engine.observe(steps[:rows])
        engine.observe(steps[rows:], learn=False)
        with Crossings() as crossings:
            engine.learn()
        counts.append(crossings.count)
    assert counts[1] <= counts[0] + 3, counts


def test_ppo_crosses_to_the_gpu_no_more_often_with_more_minibatches(tmp_path):
    counts = []
    for minibatches in (1, 16):
        settings = {"num_envs": 4, "rollout": 32, "minibatches": minibatches}
        plan = RunConfig(Task("Aim-v0"), Limits(300), "none", device="cuda", overrides=settings)
        with Crossings() as crossings:
            train(plan, tmp_path / str(minibatches))
        counts.append(crossings.count)
    assert 0 < counts[1] <= counts[0] + 3, counts


@pytest.mark.parametrize("env", ["Aim-v0", puzzle("Drift").env])
@pytest.mark.parametrize(("agent", "settings"), AGENTS)
def test_a_run_moves_from_the_gpu_to_the_cpu_and_back(cli, env, agent, settings):
    options = [word for each in ["num_envs=2", *settings.split()] for word in ("--set", each)]
    start = env, "--agent", agent, "--out", "a", *options, "--set", "learn_every=64"
    for steps, device in ((150, "cuda"), (220, "cpu"), (370, "cuda")):
        status, out, err = cli("train", *start, "--steps", steps, "--device", device, "--json")
        assert status == 0 and steps <= json.loads(out)["steps"] < steps + 2, err
        start = "--resume", "a"
    assert json.loads(cli("eval", "a", "--episodes", 2, "--json")[1])["episodes"] == 2


@pytest.mark.parametrize("agent", ["q-learning", "planner"])
def test_a_tabular_agent_takes_its_bonus_from_the_gpu(cli, agent):
    options = "--agent", agent, "--reward", "rnd", "--device", "cuda", "--steps", 5000, "--json"
    status, out, err = cli("train", "FrozenLake-v1", *options)
    assert status == 0 and json.loads(out)["episodes"] > 0, err


def test_ppo_learns_there_and_plays_on_the_cpu(cli):
    options = "--device", "cuda", "--threads", 2, "--out", "a"
    assert cli("train", "CartPole-v1", "--steps", 100, *options)[0] == 0
    before = json.loads(cli("eval", "a", "--episodes", 10, "--json")[1])["return"]
    assert cli("train", "--resume", "a", "--steps", 50_000)[0] == 0
    assert before < 50 < 150 < json.loads(cli("eval", "a", "--episodes", 10, "--json")[1])["return"]


@pytest.mark.parametrize("kind", [NextStepModel, RecurrentModel])
def test_a_world_model_learns_and_predicts_as_on_the_cpu(kind):
    layouts = Layout.of_observations(PLAIN), Layout.of_actions(spaces.Discrete(3))
    steps = Steps.check(random_steps(PLAIN, spaces.Discrete(3), time=64), *layouts)
    bits = []
    for device in ("cpu", "cuda"):
        model = kind(*(layout.shape for layout in layouts), np.random.default_rng(0), device)
        model.learn(steps)
        drawn = model.distribution(steps)[0].sample(np.random.default_rng(0))
        bits.append((model.bits(steps), drawn.reals, np.array(model.size_bits())))
    assert all(gap(gpu, cpu) < 0.02 for cpu, gpu in zip(*bits, strict=True))


def test_the_sampler_takes_losses_from_there():
    draws = []
    for device in ("cpu", "cuda"):
        sampler, drawn = agog.CuriousSampler(600, seed=0), []
        for epoch in range(4):
            for index in sampler:
                drawn.append(index)
                sampler.update(torch.tensor([0.5**epoch if index < 100 else 1.0], device=device))
        draws.append(drawn)
    assert draws[0] == draws[1]


def test_the_recorder_and_the_wrapper_work_with_an_engine_there():
    paid = []
    for device in ("cpu", "cuda"):
        envs = agog.CuriosityReward(gym.make_vec("CartPole-v1", 2), device=device, learn_every=32)
        recorder = agog.Recorder(envs)
        recorder.reset(torch.as_tensor(envs.reset(seed=0)[0], device=device))
        for action in np.random.default_rng(0).integers(2, size=(50, 2)):
            row = action, *envs.step(action)[:4]
            recorder.step(*(torch.as_tensor(part, device=device) for part in row))
        paid.append(recorder.take().reward - 1)
    assert gap(paid[1], paid[0]) < 0.05


@pytest.mark.parametrize("name", ["PPO", "DQN"])
def test_a_curious_sb3_model_trains_there_and_loads_on_the_cpu(name, tmp_path):
    kind = pytest.importorskip("agog.sb3").curious(getattr(__import__("stable_baselines3"), name))
    options = {"n_steps": 128} if name == "PPO" else {}
    engine = {"device": "cuda", "learn_every": 128}
    model = kind("MlpPolicy", "CartPole-v1", device="cuda", curiosity=engine, **options).learn(256)
    model.save(tmp_path / "model")
    loaded = kind.load(tmp_path / "model", device="cpu")
    assert model.curiosity.diagnostics and loaded.curiosity.device.type == "cpu"
    assert same(loaded.curiosity.state(), model.curiosity.state())


def test_the_torchrl_transform_pays_an_env_that_lives_there():
    envs = pytest.importorskip("torchrl.envs")
    from agog.torchrl import CuriosityTransform

    transform = CuriosityTransform(device="cuda", learn_every=16, features=True)
    env = envs.TransformedEnv(envs.GymEnv("Pendulum-v1", device="cuda"), transform)
    paid = env.rollout(40)["next"]
    assert paid["bonus"].is_cuda and paid["curiosity"].is_cuda and paid["bonus"].any()
    assert torch.allclose(paid["reward"], paid["task_reward"] + paid["bonus"])
