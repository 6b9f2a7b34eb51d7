"""Scores with 95% intervals, and the differences between agents that met the same trials."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import stdtrit

from agog.errors import AgogError


@dataclass
class Scores:
    """What a test found.

    Attributes:
        values: Each agent's result on each trial. A score is their mean.
        strata: Each trial's stratum, if they were drawn evenly from a pool `pool` times as big.
        details: Further figures for each agent's row.
    """

    values: Mapping[str, np.ndarray]
    strata: np.ndarray | None = None
    pool: int = 1
    details: dict[str, dict[str, float]] = field(default_factory=dict)

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"agent": name, "score": float(values.mean()), "half_width": self.half_width(values)}
            | self.details.get(name, {})
            for name, values in self.values.items()
        ]

    def differences(self) -> list[dict[str, Any]]:
        """For each pair, how far the better is ahead, and whether that is too close to call."""
        ranked, rows = sorted(self.values, key=lambda name: -self.values[name].mean()), []
        for ahead, behind in combinations(ranked, 2):
            gaps = self.values[ahead] - self.values[behind]
            gap, half_width = float(gaps.mean()), self.half_width(gaps)
            figures = {"difference": gap, "half_width": half_width, "clear": gap > half_width}
            rows.append({"ahead": ahead, "behind": behind, **figures})
        return rows

    def half_width(self, values: np.ndarray) -> float:
        """The strata's sizes come from the pool, so their differences add an error of their own."""
        strata = np.zeros(len(values)) if self.strata is None else self.strata
        _, strata, sizes = np.unique(strata, return_inverse=True, return_counts=True)
        means = (np.bincount(strata, values) / sizes)[strata]
        freedom = len(values) - len(sizes)
        variance = ((values - means) ** 2).sum() / freedom + means.var() / self.pool
        return float(stdtrit(freedom, 0.975) * np.sqrt(variance / len(values)))


def by_name(agents: Any) -> dict[str, Any]:
    """Name the agents of a list, or a single one. Those of a mapping are named already."""
    if isinstance(agents, Mapping):
        return dict(agents)
    if isinstance(agents, str) or callable(agents):
        agents = [agents]
    named = {getattr(agent, "__name__", str(agent)): agent for agent in agents}
    if len(named) < len(agents) or not named:
        raise AgogError("name at least one agent, and each only once")
    return named
