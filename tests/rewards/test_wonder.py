from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces
from toys import as_version, random_steps, random_walk

from agog import Curiosity, Transitions, checkpoint
from agog.engine import episodic_counts
from agog.envs.task import Task
from agog.experiments.thirds import pay_shares
from agog.rewards.wonder import change_counts
from agog.rewards.wonder import reward as wonder
from agog.spaces.components import Components

RAW = {"weight": 1, "normalize": False}
GRID = "MiniGrid-KeyCorridorS3R3-v0"


def wander(env, noise, blocks, **options):
    """Show an engine a random walk. Returns the engine, and its last pay."""
    task = Task(env, noise=noise)
    with closing(task.make_vector(16, 0, task.backend())) as envs:
        curiosity = Curiosity(*task.layouts(envs), 16, learn_every=1024, **RAW, **options)
        pays = [curiosity.observe(block) for block in random_walk(envs, 64, blocks)]
    return curiosity, pays[-1]


@pytest.mark.parametrize("noise", ["static", "remote", "drift", "clock"])
@pytest.mark.parametrize(("env", "signal"), [(GRID, 148), ("MountainCar-v0", 2)])
def test_added_noise_is_found_and_the_signal_kept(env, signal, noise):
    kept = wander(env, noise, 14)[0].hasher.kept
    assert kept[:signal].mean() > 0.97 and kept[signal:].mean() < 0.1


def test_signal_is_not_judged_by_situations_that_static_had_blurred():
    kept = wander("MountainCar-v0", "static", 2)[0].hasher.kept
    assert kept[:2].all() and not kept[2:].any()


def test_static_does_not_raise_the_pay_unless_the_judge_is_off():
    paid = [
        (wander(GRID, noise, 4, judge=judge, recurrence=False)[1] > 0.2).mean()
        for noise, judge in ((None, True), ("static", True), ("static", False))
    ]
    assert paid[1] < 1.3 * paid[0] and paid[2] > 2 * paid[0]


@pytest.mark.parametrize("seed", range(2))
def test_noise_that_shares_the_signals_components_is_not_paid(seed):
    _, learnable, noise = pay_shares("wonder", seed, rollouts=10)
    assert noise < 0.1 and learnable > 0.8
    assert pay_shares("wonder", seed, rollouts=10, recurrence=False)[2] > 0.9


def tour(rng, table, rows=100, envs=16):
    """Episodes of 20 steps in a world whose `table` says where each action leads."""
    actions, obs = rng.integers(3, size=(rows, envs)), np.zeros((rows + 1, envs), int)
    next_obs = np.zeros_like(actions)
    for row in range(rows):
        next_obs[row] = table[obs[row], actions[row]]
        obs[row + 1] = next_obs[row] * (row % 20 < 19)
    no = np.zeros((rows, envs), bool)
    truncated = no | (np.arange(rows) % 20 == 19)[:, None]
    return Transitions(
        obs=obs[:-1],
        action=actions,
        next_obs=next_obs,
        reward=no,
        terminated=no,
        truncated=truncated,
    )


@pytest.mark.parametrize("saving", [True, False])
def test_the_bonus_ends_in_a_fixed_world_and_wakes_when_it_changes(saving):
    rng = np.random.default_rng(0)
    curiosity = Curiosity(spaces.Discrete(20), spaces.Discrete(3), 16, saving=saving)
    halves = [rng.integers(20, size=(20, 3)) for _ in range(2)]
    sizes = [
        [np.abs(curiosity.observe(tour(rng, table))).mean() for _ in range(30)] for table in halves
    ]
    early, late, woken = np.mean(sizes[0][:3]), np.mean(sizes[0][-3:]), np.mean(sizes[1][:3])
    assert (late < 0.05 * early and woken > 0.5 * early) if saving else late > 0.2 * early


@pytest.mark.parametrize("world", ["random outcomes", "new levels"])
def test_the_bonus_ends_among_random_outcomes_but_not_among_new_levels(world):
    """The slow model misses as often in both. Only in a level does remembering help."""
    rng = np.random.default_rng(0)
    curiosity = Curiosity(spaces.Discrete(6), spaces.Discrete(3), 16, judge=False, **RAW)
    choices = rng.integers(6, size=(6, 3, 4))

    class Dice:
        def __getitem__(self, tried):
            return choices[*tried, rng.integers(4, size=16)]

    def level():
        return np.take_along_axis(choices, rng.integers(4, size=(6, 3, 1)), 2)[..., 0]

    tables = (level() if world == "new levels" else Dice() for _ in range(150))
    pays = [curiosity.observe(tour(rng, table, rows=20)).mean() for table in tables]
    assert curiosity.diagnostics["miss"] > 0.4
    assert np.mean(pays[-30:]) > 0.03 if world == "new levels" else np.mean(pays[-30:]) < 0.003


def workshop(rng, space, rate, repeatable):
    """Flip one of 40 switches, or at this rate the 41st; undo that; and try again. Eleven times."""
    first, other = np.where(rng.random((2, 11, 32)) < rate, 40, rng.integers(40, size=(2, 11, 32)))
    flipped = np.stack([first, first, first if repeatable else other], 1).reshape(33, 32)
    flips = np.concatenate([rng.integers(2, size=(1, 32, 41)), np.eye(41, dtype=int)[flipped]])
    seen = (flips.cumsum(0) % 2).astype(space.dtype)
    time, no = np.indices((33, 32))[0], np.zeros((33, 32), bool)
    steps = Transitions(
        obs=seen[:-1],
        action=(time % 3 == 1) * 1,
        next_obs=seen[1:],
        reward=no,
        terminated=no,
        truncated=time == 32,
    )
    return steps, flipped[::3] == 40


def premiums(space, repeatable=True, **options):
    """What the 41st switch pays, over the others, while it is rare and then once it is common."""
    rng, options = np.random.default_rng(0), RAW | {"judge": False, "recurrence": False} | options
    curiosity = Curiosity(space, spaces.Discrete(2), 32, learn_every=1024, **options)
    for rate in 0.001, 0.2:
        for _ in range(12):
            curiosity.observe(workshop(rng, space, rate, repeatable)[0])
        steps, rare = workshop(rng, space, 0.05, repeatable)
        pay = curiosity.score(steps)[::3]
        yield pay[rare].mean() / pay[~rare].mean()


@pytest.mark.parametrize("space", [spaces.MultiBinary(41), spaces.Box(0, 1, (41,))])
def test_a_rare_change_pays_more_until_it_is_common(space):
    """No observation recurs across episodes, so only a model of the parts can tell."""
    rare, common = premiums(space)
    assert rare > 3 and common < 1
    assert next(premiums(space, rarity=0)) < 2


def test_a_rare_change_that_a_retry_does_not_repeat_is_noise(monkeypatch):
    assert next(premiums(spaces.MultiBinary(41), repeatable=False)) < 2
    monkeypatch.setattr(change_counts.ChangeCounts, "trust", 1)
    assert next(premiums(spaces.MultiBinary(41), repeatable=False)) > 3


def test_changes_beyond_the_table_share_its_counts():
    observations, actions = spaces.MultiDiscrete([40_000] * 2), spaces.Discrete(16)
    curiosity = Curiosity(observations, actions, 8, learn_every=256, judge=False)
    curiosity.observe(random_steps(observations, actions, 32, 8))
    counts = curiosity.reward.changes.counts
    assert len(counts) == change_counts.SLOTS and counts.sum() == 32 * 8 * 2


def test_the_default_weight_follows_the_tasks_reward():
    def weight(reward, terminated=False):
        curiosity, rng = (
            Curiosity(spaces.Discrete(20), spaces.Discrete(3), 16),
            np.random.default_rng(0),
        )
        steps = tour(rng, rng.integers(20, size=(20, 3)), rows=260)
        steps.reward, steps.terminated = reward(steps.truncated), steps.truncated & terminated
        curiosity.observe(steps)
        return curiosity.current_weight

    assert weight(lambda end: 0.0 * end) == 0.01
    assert weight(lambda end: 500.0 * end) == 5
    assert weight(lambda end: 0.0 * end - 3) == 3
    assert weight(lambda end: 0.0 * end - 3, terminated=True) == 0.03


def stroll(places):
    """One episode that passes these places of a long street, in order."""
    cells = np.stack(np.divmod(places, 64), 1)[:, None]
    no = np.zeros((len(places) - 1, 1), bool)
    return Transitions(
        obs=cells[:-1],
        action=no * 0,
        next_obs=cells[1:],
        reward=no * 0,
        terminated=no,
        truncated=no,
    )


def street(learn_every=10**6, **options):
    space = spaces.MultiDiscrete([64, 64])
    return Curiosity(space, spaces.Discrete(2), **RAW, learn_every=learn_every, **options)


@pytest.mark.parametrize(
    ("slots", "low", "high"), [(episodic_counts.LARGE_SLOTS, 0, 0.02), (4096, 0.2, 1)]
)
def test_a_long_episode_is_not_paid_again_for_its_start(monkeypatch, slots, low, high):
    monkeypatch.setattr(episodic_counts, "LARGE_SLOTS", slots)
    pay = street().observe(stroll(np.r_[:3000, :500]))
    assert pay[:2999].min() > 0.5 and pay[2999:].max() < 0.51  # no novelty, only progress
    assert low <= np.mean(pay[2999:] > 0.26) <= high


def test_the_table_of_visits_grows_without_forgetting():
    curiosity, steps = street(), stroll(np.r_[:1200, :100])
    pay = np.concatenate([curiosity.observe(steps[at : at + 100]) for at in range(0, 1299, 100)])
    assert (
        np.mean(pay[1199:] == 0.25) > 0.9
        and curiosity.episodic_counts.keys.size == episodic_counts.LARGE_SLOTS
    )
    assert np.array_equal(Curiosity.from_state(curiosity.state()).features(), curiosity.features())


@pytest.mark.parametrize(("recoded", "fits"), [(wonder.RECODED, True), (10**6, False)])
def test_a_long_episode_is_not_encoded_again_at_each_update(monkeypatch, recoded, fits):
    monkeypatch.setattr(wonder, "RECODED", recoded)
    curiosity, steps = street(learn_every=32, judge=False), stroll(np.r_[:2049])
    rows, encode = [], curiosity.reward._encode
    curiosity.reward._encode = lambda batch: rows.append(len(batch)) or encode(batch)
    for at in range(0, 2048, 32):
        curiosity.observe(steps[at : at + 32])
    assert (sum(rows) < 8 * 2048) == fits
    memory = curiosity.memory
    held = Components(memory.categories[0, :2049], memory.reals[0, :2049])
    assert np.allclose(memory.codes[0, :2049], encode(held), atol=1e-4)


def test_a_memory_that_was_overwritten_at_512_still_opens(tmp_path):
    old = street()
    old.memory.capacity = 512
    old.observe(stroll(np.r_[:700]))
    checkpoint.save(tmp_path / "old", "curiosity engine", 1, as_version(1, old.state()))
    loaded = Curiosity.load(tmp_path / "old")
    assert loaded.observe(stroll(np.r_[699:900])).min() > 0.5
    assert loaded.memory.counts.tolist() == [712]
