"""The Legg–Hutter measure, approximated by sampling programs (AIQ)."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from agog.errors import AgogError, unknown
from agog.iq import machine as bf
from agog.iq.agents import AGENTS, BuiltIn
from agog.iq.sampling import POOL, Sample, sample
from agog.iq.scores import Scores, by_name
from agog.iq.watch import cores, watched
from agog.settings import checked, resolve

MIN_PROGRAMS = 20
CHUNK_STEPS = 1_000_000  # a thread takes programs worth about this many steps at a time
OUTCOMES = [(o % bf.SYMBOLS, bf.reward_of.py_func(o)) for o in range(bf.SYMBOLS**2)]


def universal_test(
    agents: Any,
    steps: int = 1000,
    programs: int = 2500,
    seed: int = 0,
    timeout: float = 10.0,
    workers: int | None = None,
) -> Scores:
    """Score agents, from -100 to 100, on the same sampled programs.

    A program that overruns its limit under any agent is dropped for all.

    Args:
        agents: Built-in names, `module:Class` names, or classes. A class has the methods
            `reset(symbols, seed)` and `act(observation, reward)`, and is built anew for each run.
        steps: Interactions in each run.
        programs: How many programs to play.
        seed: Seeds the programs and the agents.
        timeout: The seconds that an agent named `module:Class` may take for one step.
        workers: By default, one for each core.
    """
    named = by_name(agents)
    for name, agent in named.items():
        _check(name, agent)
    checked("steps", steps, int, low=1, high=10**9)
    checked("programs", programs, int, low=MIN_PROGRAMS, high=10**7)
    workers = cores() if workers is None else checked("workers", workers, int, low=1, high=1024)
    return play(named, sample(programs, checked("seed", seed, int)), steps, timeout, workers)


def play(
    agents: dict[str, Any], drawn: Sample, steps: int, timeout: float = 10.0, workers: int = 1
) -> Scores:
    """Score named agents on programs that are drawn already."""
    jobs = [(*pair, steps) for pair in zip(drawn.programs, drawn.seeds, strict=True)]

    def place(job: int, run: int, step: int) -> str:
        negated = " with rewards negated" if run else ""
        return f"the program {drawn.programs[job]!r}{negated}, at step {step:,}"

    values = {
        name: np.array(
            _play_built_in(agent, jobs, workers)
            if agent in AGENTS
            else watched(name, agent, _play_users, jobs, place, timeout, workers)
        )
        for name, agent in agents.items()
    }
    kept = np.isfinite(list(values.values())).all(0)
    if kept.mean() < 0.5:
        raise AgogError("most programs overran their limit under these agents' actions")
    return Scores({name: each[kept] for name, each in values.items()}, drawn.strata[kept], POOL)


def _check(name: str, agent: Any) -> None:
    if agent in AGENTS:
        return
    if isinstance(agent, str) and ":" not in agent:
        raise unknown("agent", agent, AGENTS)
    kind = resolve("agent", agent, {}) if isinstance(agent, str) else agent
    if not (isinstance(kind, type) and hasattr(kind, "reset") and hasattr(kind, "act")):
        raise AgogError(
            f"{name} must be a class with the methods reset(symbols, seed) and "
            "act(observation, reward)"
        )


def _play_built_in(name: str, jobs: list[tuple[str, int, int]], workers: int) -> list[float]:
    steps = jobs[0][2]
    size = max(1, CHUNK_STEPS // (steps + 100))

    def chunk(start: int) -> list[float]:
        agent = BuiltIn(name, steps)
        return [agent.score(program, seed) for program, seed, _ in jobs[start : start + size]]

    with ThreadPoolExecutor(workers) as pool:
        return [score for scores in pool.map(chunk, range(0, len(jobs), size)) for score in scores]


def _play_users(kind: type, job: tuple[str, int, int], pulse: Any) -> float:
    (program, seed, steps), machine, total = job, bf.new_machine(), 0.0
    bf.load(machine, program)
    bf.restart(machine, seed)
    bf.interact(machine, 0)  # Numba loads these now, before the agent's time runs
    for run, sign in enumerate((1, -1)):
        pulse[1], pulse[2] = run, 0
        bf.restart(machine, seed)
        agent = kind()
        agent.reset(bf.SYMBOLS, seed % 2**32)
        act, interact = agent.act, bf.interact
        outcomes = [(observation, sign * reward + 0.0) for observation, reward in OUTCOMES]
        observation, reward = bf.MID, 0.0
        for pulse[2] in range(1, steps + 1):
            action = act(observation, reward)
            if type(action) is not int or not 0 <= action < bf.SYMBOLS:
                action = bf.checked_action(action)
            if (outcome := interact(machine, action)) == bf.OVERRUN:
                return math.nan
            observation, reward = outcomes[outcome]
            total += reward
    return total / (2 * steps)
