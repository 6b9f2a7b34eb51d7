"""The table of cases. A test fails when a command or a public name is missing from it."""
# ruff: noqa: E501

from collections.abc import Callable
from functools import partial

import numpy as np

from agog.bench.interfaces import adapters, calls, inputs
from agog.bench.interfaces.inputs import CODES, FLOATS, PIXELS, TASK
from agog.bench.interfaces.runner import Case, Work

RUN = 1000, 20_000  # the steps of the trained runs that several cases share
ROWS = 64  # steps of each env, where an adapter's envs are counted
UNSOLVABLE = "f(1) = 17\nf(2) = 4096\nf(3) = -31\nf(4) = 977"

# What the placeholders of a command line stand for, at size n.
FILLERS: dict[str, Callable[[int], object]] = {
    "N": lambda n: n,
    "SEEDS": lambda n: f"1-{n}",
    "RUN": inputs.run,
    "SHORT_RUN": lambda n: inputs.run(RUN[0]),
    "ARCHIVE": inputs.archive,
    "ROWS": inputs.rows,
    "ROW": lambda n: inputs.rows(1),
    "TEXT": lambda n: inputs.written("text.txt", inputs.text(n)),
    "TASKS": lambda n: inputs.written("tasks.txt", UNSOLVABLE),
    "PICTURE": inputs.picture,
    "SKETCH": lambda n: inputs.picture(500 * 500),
    "FULL": lambda n: "--full" if n > 51 else "--json",
}


def _command(
    name: str, unit: str, small: int, usual: int, rest: str, also: str = "", allowed: int = 0
) -> Case:
    def prepare(n: int) -> Work:
        words = f"{name} {rest}".split()
        filled = [str(FILLERS[word](n)) if word in FILLERS else word for word in words]
        return partial(inputs.agog, filled, allowed)

    return Case(f"agog {name}", unit, small, usual, prepare, also)


def _agent(agent: str, task: str, usual: int) -> Case:
    return _command(f"train --agent {agent}", "steps", 100, usual, f"{task} --steps N")


def _adapter(name: str, steps: Callable[..., Work], needs: str | None = None) -> list[Case]:
    def case(label: str, unit: str, usual: int, prepare: Callable[..., Work]) -> Case:
        on, off = (partial(prepare, on=on) for on in (True, False))
        return Case(f"{name}, {label}", unit, usual // 10, usual, on, needs=needs, bare=off)

    return [
        case("one env", "steps", 500, partial(steps, 1)),
        case(f"{ROWS} steps", "envs", 100, partial(steps, rows=ROWS)),
    ]


def _world(name: str, usual: int) -> Case:
    prepare = partial(calls.world_model, name)
    return Case(name.partition(":")[2], "steps", 64, usual, prepare, "Model Layout Steps")


def _sequence(name: str, usual: int, *options: object) -> Case:
    prepare = partial(calls.sequence_model, name, options)
    return Case(name.partition(":")[2], "symbols", 100, usual, prepare)


# fmt: off
CASES = (
    _command("train", "steps", *RUN, f"{TASK} --steps N", "HistoryWriter train TrainedRun Agent"),
    Case("agog train --resume", "steps so far", *RUN, calls.resume),
    _agent("q-learning", "Taxi-v4", 5000),
    _agent("planner", "Taxi-v4", 4000),
    _agent("through-model", "Pendulum-v1", 500),
    _agent("compressed-search", "CartPole-v1", 10_000),
    _agent("world-model", "CartPole-v1", 20_000),
    _agent("think", "CartPole-v1", 2500),
    _command("eval", "episodes", 1, 5, "SHORT_RUN --episodes N", "evaluate"),
    _command("export", "steps", *RUN, "RUN --out a.pt2", "export"),
    _command("report", "steps", *RUN, "RUN"),
    _command("compress", "steps", *RUN, "RUN --out a.agog"),
    _command("decompress", "steps", *RUN, "ARCHIVE --out restored"),
    _command("bench", "runs", 1, 2, "quick --reward wonder --seeds SEEDS --steps 1000 --workers 1"),
    _command("reproduce planning", "worlds", 51, 51, "FULL"),
    _command("rank", "rows of 1 kB", 10, 1000, "ROWS"),
    _command("rank --playlist", "rows of 1 kB", 10, 100, "ROWS"),
    _command("rank --known", "bytes known", 1000, 400_000, "TEXT ROW"),
    _command("explain", "bytes", 100, 10_000, "TEXT --out a.html"),
    _command("look", "pixels", 10_000, 1_000_000, "PICTURE"),
    _command("bet --room", "steps", 1000, 10**7, "--steps N", "Learner"),
    _command("bet FrozenLake-v1", "steps", 1000, 10**6, "--steps N"),
    _command("solve", "instructions", 1000, 10**7, "TASKS --budget N", "Solver parse_tasks", 1),
    _command("powerplay programs", "tasks", 1, 3, "--steps N", "PowerPlay Domain Clock Programs"),
    _command("powerplay classifier", "tasks", 1, 10, "--steps N", "Classifier"),
    _command("powerplay goals", "tasks", 1, 3, "--env FrozenLake8x8-v1 --steps N", "Goals"),
    _command("draw", "bits", 100, 500, "SKETCH --bits N", "fit read_silhouette Chain Link"),
    _command("draw --invent", "pieces", 1, 2, "--pieces N", "FACE Stroke"),
    _command("iq --test universal", "programs", 20, 500, "q --programs N --workers 1"),
    _command("iq --test series", "items", 4, 50, "random --items N", "series_test"),
    _command("iq --test domain", "seeds", 2, 50, "random --env agog.iq.streets:Streets-v0 --situations N", "domain_test"),
    Case("Curiosity.observe, floats", "steps", 16, 16_384, partial(calls.observe, FLOATS), "Transitions Reward"),
    Case("Curiosity.observe, codes", "steps", 16, 16_384, partial(calls.observe, CODES)),
    Case("Curiosity.observe, pixels", "steps", 16, 1024, partial(calls.observe, PIXELS)),
    Case("Curiosity.observe, history", "steps", 16, 16_384, partial(calls.observe, FLOATS, history="kept")),
    Case("Curiosity.observe, 4,096 steps", "floats", 4, 400, calls.observe_wide),
    Case("Curiosity.score", "steps", 16, 16_384, partial(calls.score, episodic=True)),
    Case("Curiosity.score, replayed", "steps", 16, 16_384, partial(calls.score, episodic=False)),
    Case("Curiosity.features", "calls", 1, 10_000, calls.features),
    Case("Curiosity.save and load", "envs", 1, 32, calls.save_engine),
    Case("check_reward", "floats", 1, 64, calls.check_reward),
    *_adapter("CuriosityReward", adapters.wrapper),
    *_adapter("Recorder", adapters.recorder),
    *_adapter("curious(PPO)", adapters.ppo, "stable_baselines3"),
    *_adapter("curious(DQN)", adapters.dqn, "stable_baselines3"),
    *_adapter("CuriosityTransform", adapters.torchrl, "torchrl"),
    Case("load_policy", "actions", 1, 500, calls.policy, "Policy"),
    Case("History.blocks", "steps", *RUN, partial(calls.history, read=lambda h: sum(1 for _ in h.blocks()))),
    Case("History.sample(256)", "steps kept", *RUN, partial(calls.history, read=lambda h: h.sample(256, 0))),
    Case("History.episode", "steps kept", *RUN, partial(calls.history, read=lambda h: h.episode(h.episodes // 2))),
    Case("Observer", "bytes", 100, 100_000, calls.observer),
    Case("Observer.save and load", "bytes", 100, 100_000, partial(calls.observer, saved=True)),
    Case("CuriousSampler", "examples", 1000, 100_000, calls.sampler),
    Case("CuriousSampler, 20 sources", "examples", 1000, 100_000, partial(calls.sampler, sources=20)),
    _world("dirichlet:DirichletModel", 16_384),
    _world("next_step:NextStepModel", 4096),
    _world("recurrent:RecurrentModel", 4096),
    _world("ensemble:Ensemble", 4096),
    _sequence("context_tree:ContextTree", 100_000),
    _sequence("chunker:Chunker", 5000, np.random.default_rng(0)),
    Case("Drawing", "arcs", 1, 20, calls.drawing, "Arc"),
    Case("universal_test, a Python agent", "programs", 20, 100, calls.python_agent),
)
# fmt: on
