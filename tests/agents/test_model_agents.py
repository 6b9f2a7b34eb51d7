import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import toys  # noqa: F401
from gymnasium import spaces
from toys import random_steps, same

from agog import load_policy
from agog.agents.evolution.strategy import Strategy
from agog.agents.model_based.experience import Experience
from agog.checkpoint import dumps, loads
from agog.envs.task import Task
from agog.experiments import adversarial, think, world_model
from agog.experiments._runs import puzzle, returns, trained
from agog.models.mixture_density import MixtureDensity
from agog.spaces import Layout
from agog.steps import Steps
from agog.training.config import Limits
from agog.util.stats import RunningMoments

BRIEF = ["gather=64", "vision_updates=2", "memory_updates=2", "channels=2", "population=4"]
AGENTS = [
    ("through-model", ["horizon=2", "model_updates=1", "controller_updates=1"]),
    ("through-model", ["horizon=2", "model_updates=1", "plans=2", "predict_self=true"]),
    ("compressed-search", ["population=4"]),
    ("world-model", BRIEF),
    ("world-model", [*BRIEF, "dream=true"]),
    ("think", ["rollout=32", "model_updates=1", "epochs=1", "minibatches=1"]),
]


@pytest.mark.parametrize("env", ["Aim-v0", puzzle("Drift").env])
@pytest.mark.parametrize(("agent", "settings"), AGENTS)
def test_an_agent_trains_resumes_and_plays_on_mixed_spaces(cli, env, agent, settings):
    options = [word for setting in ["num_envs=2", *settings] for word in ("--set", setting)]
    common = "--agent", agent, "--reward", "first-visit", "--out", "a"
    assert cli("train", env, *common, *options, "--steps", 100)[0] == 0
    status, out, err = cli("train", "--resume", "a", "--steps", 200, "--json")
    assert status == 0 and 200 <= json.loads(out)["steps"] < 202, err
    assert json.loads(cli("eval", "a", "--episodes", 2, "--json")[1])["episodes"] == 2
    world = Task(env).make()
    assert world.action_space.contains(load_policy("a")(world.reset(seed=0)[0]))


def test_gradients_through_the_model_are_exact_and_follow_their_sign():
    def late_bias(curiosity):
        settings = {"curiosity": curiosity, "horizon": 3, "model_updates": 5}
        agent = trained(puzzle("Static"), "through-model", Limits(2560), 0, **settings).agent
        policy = agent.policy(1, np.random.default_rng(0), greedy=True)
        return policy(np.zeros(3, "f"))[0], agent

    assert late_bias(-1.0)[0] < 0 < (curious := late_bias(1.0))[0]
    assert adversarial.weights_moved(curious[1]) == 0
    assert adversarial.gradient_error(curious[1], count=12) < 1e-5


def test_plans_steer_a_controller_that_never_learned():
    settings = {"curiosity": 1.0, "horizon": 2, "controller_updates": 0, "model_updates": 12}
    agent = trained(puzzle("Static"), "through-model", Limits(2048), 0, **settings).agent

    def push(plans, curiosity):
        agent.settings = replace(agent.settings, plans=plans)
        agent.mind = agent.mind._replace(curiosity=curiosity)
        policy = agent.policy(1, np.random.default_rng(0), greedy=True)
        return np.mean([policy.reset() or policy(np.float32([0.3, 0, 0])) for _ in range(8)])

    assert push(16, 1.0) > 0.5 > abs(push(0, 1.0)) and push(16, -1.0) < -0.5


def test_the_model_learns_to_predict_the_controller():
    def explained(model_updates):
        settings = {"predict_self": True, "exploration": 0.05, "controller_updates": 0}
        task, limits = puzzle("Static"), Limits(256)
        agent = trained(task, "through-model", limits, 0, **settings).agent
        block = agent.experience.sample(16)[0]
        # The controller's rule: push towards the middle, from where the last step ended.
        block.action.reals[:] = -block.obs.reals[..., :1]
        agent.model.done.moments = RunningMoments(1)
        agent.model.adapt(block)
        for _ in range(model_updates):
            agent.model.train(block, agent._extras(block, block.reward))
        said = agent.model.forecast(agent.model.run(block)[0]).extras[:-1, :, 1].detach().numpy()
        done = agent.model.done.encode(block.action)[1:, :, 0].numpy()
        return 1 - np.square(said - done).mean() / done.var()

    assert explained(40) > 0.6 > 0.1 > explained(0)


def test_cosines_find_a_smooth_policy_that_shuffled_pixels_hide():
    def score(shuffled):
        task = puzzle("Chase", shuffled=shuffled)
        agent = trained(task, "compressed-search", Limits(5000), 0, width=16).agent
        return returns(agent, task, 32, 0).mean()

    assert score(False) > 0.5 > score(True)


def test_the_controller_recalls_only_by_asking():
    task = puzzle("Cue")
    agent = trained(task, "think", Limits(60_000, until_success=0.9), 0).agent
    assert returns(agent, task, 200, 0).mean() > 0.8 and think.gap(agent) > 0
    agent.network.hear.weight.detach().zero_()
    assert returns(agent, task, 200, 0).mean() < 0.65 and think.gap(agent) == 0


def test_a_task_continues_only_from_a_run_that_fits(cli, tmp_path):
    common = "--agent", "think", "--reward", "none", "--steps", 100
    assert cli("train", "Lock-v0", *common, "--out", "a")[0] == 0
    assert cli("train", "Lock-v0", *common, "--set", "continues=a")[0] == 0
    for earlier, cause in ("a", "same spaces"), ("nowhere", "not a run folder"):
        status, _, err = cli(
            "train", "Aim-v0", *common, "--set", f"continues={earlier}", "--out", "b"
        )
        assert status == 2 and cause in err and not (tmp_path / "b").exists()


def test_a_dream_teaches_what_the_memory_has_learned():
    def learns(updates, seed):
        settings = {"dream": True, "gather": 512, "memory_updates": updates, "width": 16}
        agent = trained(Task("Cue-v0"), "world-model", Limits(5000), seed, **settings).agent
        return returns(agent, Task("Cue-v0"), 100, 0).mean() > 0.9

    # A memory this small misses the cue on about a third of the seeds.
    assert any(learns(300, seed) for seed in range(3))
    assert not any(learns(1, seed) for seed in range(3))


@pytest.mark.parametrize("agent", sorted({agent for agent, _ in AGENTS}))
def test_a_huge_space_is_refused_before_the_start(cli, tmp_path, agent):
    status, _, err = cli("train", "Lock-v0", "--agent", agent, "--env-kwargs", '{"digits": 50000}')
    assert status == 2 and "'ppo'" in err and not list(tmp_path.iterdir())


def test_the_published_sizes_follow_from_the_architecture():
    assert [result.value for result in world_model.published_sizes()] == [4_348_547, 422_368, 867]


@torch.no_grad()
def test_temperature_multiplies_the_variance():
    network, zeros = MixtureDensity(1, 1, 1), torch.zeros(20_000, 1)
    network.mixture.bias.zero_()
    cold, hot = (network.sample(zeros, zeros, t, np.random.default_rng(0)).var() for t in (0.5, 2))
    assert hot / cold == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("genes", [5, 1100])
def test_a_restored_strategy_goes_on_as_the_original_does(genes):
    first, second = (Strategy(genes, 8, 1.0, np.random.default_rng(seed)) for seed in (0, 1))
    first.tell(first.population[:, 0])
    second.restore(loads("s", 1, dumps("s", 1, first.state())))
    second.rng.bit_generator.state = first.rng.bit_generator.state
    for strategy in (first, second):
        for _ in range(5):
            strategy.tell(strategy.population[:, 0])
    assert same(first.state(), second.state()) and first.mean[0] > 1


def test_a_full_experience_keeps_an_even_sample_of_the_run():
    space = spaces.Discrete(4)
    layouts = Layout.of_observations(space), Layout.of_actions(space)
    kept = Experience(layouts[0].shape, layouts[1].shape, np.random.default_rng(0), 100 * 32 * 72)
    for age in range(40):
        kept.add(Steps.check(random_steps(space, space, 40, 5), *layouts), np.full((40, 5), age))
    steps, ages = kept.sample(500)
    assert len(kept) == 100 and 15 < ages.mean() < 25
    assert set(steps.valid.sum(0)) == {8, 32}
