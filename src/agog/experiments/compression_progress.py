"""Bits saved on the same history, the model's own included, pay for patterns and not noise (2006).

The streams are ours: 16 symbols that follow a fixed rule, or are drawn afresh. Both are scored by
`Curiosity(reward="compression-progress")`, with its table and with its network.
"""

import numpy as np
from gymnasium.spaces import Discrete

from agog.engine.curiosity import Curiosity
from agog.experiments import Outcome, Result, at_least, at_most, near, reported
from agog.models.context_tree import ContextTree
from agog.models.next_step import listed
from agog.rewards.classic.compressor import cost, improve, new_model
from agog.spaces import Layout
from agog.steps import Steps
from agog.transitions import Transitions
from agog.util.plots import Chart, Series

SYMBOLS, ACTIONS = Discrete(16), Discrete(4)
ROWS, ENVS, BLOCKS = 128, 16, 40


def stream(rule: np.ndarray | None, rng: np.random.Generator) -> Transitions:
    """One block. Without a rule, each next symbol is drawn afresh."""
    lead = ROWS, ENVS
    obs, action = rng.integers(SYMBOLS.n, size=lead), rng.integers(ACTIONS.n, size=lead)
    after = rng.integers(SYMBOLS.n, size=lead) if rule is None else rule[obs, action]
    zeros = np.zeros(lead)
    return Transitions(
        obs=obs, action=action, next_obs=after, reward=zeros, terminated=zeros, truncated=zeros
    )


def run(seed: int = 0, full: bool = False) -> Outcome:
    rng = np.random.default_rng(seed)
    rule = rng.integers(SYMBOLS.n, size=(SYMBOLS.n, ACTIONS.n))
    results = [
        near(
            f"bits of {text}",
            ContextTree(2, depth=0).code(np.array([*map(int, text)])).sum(),
            bits,
            5e-4,
        )
        for text, bits in (("00000000", 2.348), ("01010101", 9.871))
    ]
    results += on_fixed_histories(rule, rng)
    charts = []
    for model in ("table", "network"):
        paid = {}
        for name, source in (("rule", rule), ("noise", None)):
            engine = Curiosity(
                SYMBOLS,
                ACTIONS,
                ENVS,
                reward="compression-progress",
                model=model,
                weight=1,
                normalize=False,
                learn_every=ROWS * ENVS,
                seed=seed,
            )
            blocks = range(BLOCKS * (5 if full else 1))
            paid[name] = np.array([engine.observe(stream(source, rng)).sum() for _ in blocks])
        fading = abs(paid["rule"][-5:].mean()) / paid["rule"].max()
        results += [
            at_least(f"{model}: bits paid for the rule", paid["rule"].sum(), 100),
            at_most(f"{model}: bits paid for noise", paid["noise"].sum(), 0),
            at_most(f"{model}: the rule's last pay over its peak", fading, 0.05),
        ]
        x = ROWS * ENVS * np.arange(1, len(paid["rule"]) + 1)
        series = [Series(name, x, pay.cumsum()) for name, pay in paid.items()]
        charts.append(Chart(f"With a {model}", "steps", "bits paid so far", series))
    return Outcome(results, charts)


def on_fixed_histories(rule: np.ndarray, rng: np.random.Generator) -> list[Result]:
    """Train on one history again and again, where learning it by heart could be made to pay."""
    layouts = Layout.of_observations(SYMBOLS), Layout.of_actions(ACTIONS)
    history = listed(Steps.check(stream(rule, rng), *layouts))
    model = new_model(layouts[0].shape, layouts[1].shape, rng)
    first = cost(model, history, time_aware=True)[1]
    rounds = [improve(model, history, history, time_aware=True) for _ in range(10)]
    paid = sum(found.old_cost - found.new_cost for found in rounds)
    gap = paid - (first - cost(model, history, time_aware=True)[1])

    history = listed(Steps.check(stream(None, rng), *layouts))
    model = new_model(layouts[0].shape, layouts[1].shape, rng)
    rounds = [improve(model, history, history, time_aware=False) for _ in range(30)]
    uncharged = rounds[0].old.bits(history).sum() - rounds[-1].new.bits(history).sum()
    return [
        near("fixed history: pay less (first cost - last cost)", gap, 0, 1e-6),
        at_most("fixed noise: bits paid", rounds[0].old_cost - rounds[-1].new_cost, 0),
        reported("fixed noise: bits paid if the model were free", uncharged),
    ]
