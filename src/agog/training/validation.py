"""Evaluates a policy as it trains, keeps the best, and confirms that a goal is met (ours)."""

import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from agog.agents.base import Agent
from agog.agents.collector import Collector
from agog.checkpoint import COUNT, Either, Stateful, restored, within
from agog.envs.success import Episode, Score
from agog.training.episode_stats import EpisodeStats
from agog.training.goal import LOOKS, Goal, compare
from agog.training.playing import Player
from agog.training.process_group import ProcessGroup

FIRST_LOOK = 32  # episodes, which rank a policy but cannot pass it
ROUTINE_SHARE = 0.05  # of the training steps, for evaluations that nothing prompts
LONG_SHARE = 0.25  # of those, after which an undecided test gives way to more training
BEST = {"steps": COUNT, "agent": Either(None, {}), "serves": bool}


class Validator(Stateful):
    """Plays in the run's own envs, since a simulator may allow no more copies.

    Budgets are in steps and not seconds, so that a seed gives one run.

    Attributes:
        steps: Those that evaluations have taken.
        best: The `steps` and the state of the best `agent`, which is None while it is the live
            one; and whether it `serves` the user, in place of the last.
        latest: The score of this command's latest evaluation.
        solved: Whether that met the goal.
    """

    saved = ("steps", "seconds", "best")

    def __init__(
        self,
        agent: Agent,
        collector: Collector,
        stats: EpisodeStats,
        group: ProcessGroup,
        goal: Goal | None,
        seed: int,
    ) -> None:
        self.agent, self.collector, self.stats, self.group = agent, collector, stats, group
        self.goal, self.seed = goal, seed
        self.steps, self.seconds = 0, 0.0
        self.best: dict[str, Any] | None = None
        self.latest: Score | None = None
        self.solved = False
        self._record: Score | None = None  # the highest score, which a newer policy must not miss
        self._training: Score | None = None  # when the best was kept
        self._at = -1  # the training steps at the latest evaluation
        self._cost = self._pause = self._failures = 0  # its first look's steps; those to wait after

    def saved_forms(self) -> dict[str, Any]:
        return {"best": Either(None, BEST)}

    def state(self) -> dict[str, Any]:
        best = self.best and {**self.best, "serves": self.best["serves"] and not self._outgrown()}
        if best and best["steps"] == self.collector.steps:
            best["agent"] = None
        return {"steps": self.steps, "seconds": self.seconds, "best": best}

    @property
    def current(self) -> Score | None:
        """The latest score, unless there has been training since."""
        return self.latest if self.solved or self._at == self.collector.steps else None

    @property
    def policy_steps(self) -> int:
        """How long the policy that the user gets was trained."""
        best = self.state()["best"]
        return best["steps"] if best and best["serves"] else self.collector.steps

    def due(self, last_chance: bool = False) -> bool:
        """Whether to evaluate now. Every process of a group gives the same answer."""
        steps, training = self.collector.steps, self.stats.ended.score()
        if training is None or steps == self._at:
            return False
        hopeful = self._hopeful()
        if not (hopeful or self.best or self._has_signal(training)):
            return False
        if last_chance:
            return self.goal is not None or self.best is not None
        if not (self.agent.interruptible and self.stats.rule.settled):
            return False
        if hopeful and training.episodes >= FIRST_LOOK:
            return steps >= self._at + self._pause
        longest = max(episode.length for episode in self.stats.ended.episodes)
        cost = self._cost or longest * max(FIRST_LOOK, self.collector.num_envs * self.group.size)
        return ROUTINE_SHARE * (steps - max(self._at, 0)) >= cost

    def review(self, stopping: Callable[[], bool]) -> None:
        """Score a resumed run's policy anew, since its environment may have changed."""
        if self.best is not None and self.best["agent"] is None:
            self.best = None
        if self.best is not None:
            self._evaluate(rebuilt(self.agent, self.best["agent"]), stopping, np.inf)
            self._record = self.latest
            self.best["serves"] = True
        if not self.solved:
            self.validate(stopping, last_chance=True)

    def validate(self, stopping: Callable[[], bool], last_chance: bool = False) -> None:
        """Evaluate the live agent, and keep it unless it is clearly worse than the best."""
        before, budget = self.steps, np.inf if last_chance else LONG_SHARE * self.collector.steps
        hopeful = self._hopeful()
        if not self._evaluate(self.agent, stopping, budget):
            return
        # Ever longer pauses, for a policy that stays just short of the goal.
        self._failures += hopeful
        self._pause = self._failures * (self.steps - before)
        assert self.latest is not None
        self._at, verdict = (
            self.collector.steps,
            self._record and compare(self.latest, self._record),
        )
        if verdict != -1 or self.solved:
            self.best = {"steps": self._at, "agent": deepcopy(self.agent.state()), "serves": True}
            self._training = self.stats.ended.score()
            if verdict != 0 or _rank(self.latest) > _rank(self._record):
                self._record = self.latest

    def _has_signal(self, training: Score) -> bool:
        """Nothing is learned from equal episodes, nor of a goal that none has reached."""
        rule, goal = self.stats.rule, self.goal
        by_return = rule.bar is not None or (rule.reads_rewards and rule.threshold is not None)
        graded = by_return or goal is None or goal.success is None
        return bool(training.success or (graded and training.deviation))

    def _hopeful(self) -> bool:
        training = self.stats.ended.score()
        return self.goal is not None and training is not None and self.goal.lead(training) >= 0

    def _outgrown(self) -> bool:
        """Between evaluations, only training can tell whether the last policy is the better."""
        assert self.best is not None
        now = self.stats.ended.score()
        if self._at == self.collector.steps or self.solved or now is None:
            return False
        trend = compare(now, self._training) if self._training else 0
        return trend > 0 or (trend == 0 and self._at == self.best["steps"])

    def _evaluate(self, agent: Agent, stopping: Callable[[], bool], budget: float) -> bool:
        """Play until the goal is met or out of reach. Returns whether there is a score."""
        started, collector, stats, goal = time.perf_counter(), self.collector, self.stats, self.goal
        rng = np.random.default_rng([self.seed, 4, collector.steps, self.steps, self.group.rank])
        policy, masks = agent.policy(collector.num_envs, rng), collector.masks.enabled
        player = Player(policy, collector.envs, stats.rule, stats.patience, action_masks=masks)
        before, scored = self.steps, False
        for count in (FIRST_LOOK, *LOOKS):
            own = player.first(-(-count // self.group.size), stopping)
            told = self.group.gather({"own": own, "steps": player.steps, "stop": stopping()})
            self.steps = before + sum(message["steps"] for message in told)
            episodes = [Episode(*each) for message in told for each in message["own"]]
            if any(message["stop"] for message in told):
                break
            self.latest, scored = stats.rule.score(episodes), True
            if count == FIRST_LOOK:
                self._cost = self.steps - before
            if goal is None or goal.lead(self.latest) < 0 or len(episodes) < count:
                break
            self.solved = goal.passed(self.latest, episodes)
            if self.solved or (count > FIRST_LOOK and self.steps - before > budget):
                break
        collector.restart()
        self.seconds += time.perf_counter() - started
        return scored


def rebuilt(like: Agent, state: Mapping[str, Any]) -> Agent:
    """Another agent of the same kind, in this state."""
    setup = deepcopy(like.setup)  # with a generator of its own
    with within("best"):
        return restored(type(like)(setup), state)


def _rank(score: Score | None) -> tuple[float, float]:
    return (-np.inf, 0) if score is None else (score.success or 0, score.mean_return)
