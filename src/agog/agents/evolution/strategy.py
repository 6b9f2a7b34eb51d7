"""An evolution strategy, and the trial of its population in a vector environment."""

from collections.abc import Callable, Mapping
from typing import Any

import cmaes
import numpy as np

from agog.agents.collector import Collector
from agog.checkpoint import Stateful, restored, within
from agog.spaces.components import Components

FULL_COVARIANCE = 1024  # genes; with more, only the diagonal is adapted
ROLLOUT = 128
MAX_TRIAL_STEPS = 2000  # a longer episode is shared among candidates


class Strategy(Stateful):
    """CMA-ES, maximising. Its `population` is the generation that is on trial."""

    saved = ("population", "generations")

    def __init__(self, genes: int, size: int, spread: float, rng: np.random.Generator) -> None:
        kind = cmaes.CMA if genes <= FULL_COVARIANCE else cmaes.SepCMA
        self.search: Any = kind(np.zeros(genes), spread, population_size=size)
        self.rng, self.generations = rng, 0
        self.population = self._ask()

    @property
    def mean(self) -> np.ndarray:
        return self.search.mean

    def tell(self, fitness: np.ndarray) -> None:
        """Take the population's fitness, and draw the next generation."""
        self.search.tell(list(zip(self.population, -fitness, strict=True)))
        self.population, self.generations = self._ask(), self.generations + 1

    def _ask(self) -> np.ndarray:
        self.search.reseed_rng(int(self.rng.integers(2**32)))
        return np.array([self.search.ask() for _ in range(self.search.population_size)])

    def state(self) -> dict[str, Any]:
        # The library saves itself only by pickling, which runs code. Its state is its numbers.
        numbers = {
            k: v for k, v in vars(self.search).items() if isinstance(v, np.ndarray | float | int)
        }
        numbers.pop("_funhist_values")  # uninitialised, and only for a stopping rule
        return super().state() | {"search": numbers}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        for name in state["search"].keys() & vars(self.search).keys():
            fresh = getattr(self.search, name)
            if type(fresh) is not int or name == "_g":  # the other whole numbers are sizes
                with within("search", name):
                    setattr(self.search, name, restored(fresh, state["search"][name]))


class Trials:
    """Gives each candidate one episode, in whichever env is free, all as one batch.

    An env with nobody left to try plays the strategy's mean, as candidate -1.
    """

    def __init__(self, strategy: Strategy, num_envs: int) -> None:
        self.strategy, self.size = strategy, len(strategy.population)
        self.playing = np.full(num_envs, -1)
        self.ages = np.zeros(num_envs, int)
        self.started, self.fitness = 0, np.zeros(self.size + 1)

    def play(
        self, collector: Collector, act: Callable[[np.ndarray], Components]
    ) -> dict[str, float]:
        """Play until a generation ends, or for one rollout. `act` takes each env's candidate.

        Fitness is the task's reward plus the bonus.
        """
        owners: list[np.ndarray] = []
        finished = False
        while not finished and len(owners) < ROLLOUT and not (owners and collector.stopping):
            free = np.flatnonzero(collector.restarted | (self.ages >= MAX_TRIAL_STEPS))
            waiting = np.arange(self.started, self.started + len(free))
            self.playing[free], self.ages[free] = np.where(waiting < self.size, waiting, -1), 0
            self.started = min(self.started + len(free), self.size)
            owners.append(self.playing.copy())
            row = collector.step(act(self.playing))
            self.ages += 1
            self.playing[row.terminated[0] | row.truncated[0] | (self.ages >= MAX_TRIAL_STEPS)] = -1
            finished = self.started == self.size and self.playing.max() < 0
        steps, bonus = collector.collect()
        np.add.at(self.fitness, np.array(owners), (steps.reward + bonus) * steps.valid)
        if finished:
            self.strategy.tell(self.fitness[:-1])
            self.started, self.fitness = 0, np.zeros(self.size + 1)
        return {"generations": self.strategy.generations}
