import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toys import random_steps, same

from agog import AgogError, Curiosity, Reward, Transitions
from agog.transitions import map_leaves

BOX, CHOICE = spaces.Box(-np.inf, np.inf, (4,)), spaces.Discrete(3)
MIXED = spaces.Dict(place=BOX, rest=spaces.Tuple([spaces.MultiBinary(3), CHOICE]))


def engine(observations=BOX, actions=CHOICE, **options):
    return Curiosity(observations, actions, 3, **{"learn_every": 48, **options})


def stream(observations=BOX, actions=CHOICE, blocks=5):
    steps = random_steps(observations, actions, time=8 * blocks)
    return [steps[8 * block : 8 * block + 8] for block in range(blocks)]


def run(curiosity, blocks):
    return np.concatenate([curiosity.observe(block) for block in blocks])


def convert(function, steps):
    return Transitions(**map_leaves(function, vars(steps)))


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (MIXED, spaces.MultiDiscrete([2, 3])),
        (spaces.Box(0, 1, ()), spaces.Box(-1, 1, (2,))),
        (spaces.Discrete(30, start=-1), spaces.Discrete(3, start=-1)),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), spaces.MultiBinary(2)),
        (spaces.Box(0, 255, (40, 40, 3), np.uint8), MIXED),
    ],
)
def test_every_space_gives_a_finite_varied_bonus(observations, actions):
    bonus = run(engine(observations, actions), stream(observations, actions))
    assert bonus.shape == (40, 3) and np.isfinite(bonus).all() and bonus[:8].std() > 0


def test_a_block_scores_as_its_rows_do():
    blocks = stream(MIXED)
    rows = [block[row : row + 1] for block in blocks for row in range(8)]
    assert np.allclose(run(engine(MIXED), blocks), run(engine(MIXED), rows), atol=1e-5)


def test_score_returns_what_observe_will_and_changes_nothing():
    curiosity = engine(MIXED)
    for block in stream(MIXED):
        before = curiosity.state()
        before = map_leaves(
            np.copy, {"episodic_counts": before["episodic_counts"], "memory": before["memory"]}
        )
        scored = curiosity.score(block)
        curiosity.score(block[:, :2], episodic=False)
        assert same(
            before["episodic_counts"], map_leaves(np.copy, curiosity.state()["episodic_counts"])
        )
        assert same(before["memory"], map_leaves(np.copy, curiosity.state()["memory"]))
        assert np.array_equal(scored, curiosity.observe(block))
    untouched = engine(MIXED)
    run(untouched, stream(MIXED))
    assert same(curiosity.state(), untouched.state())


def test_the_seed_alone_decides_and_global_generators_are_untouched():
    def generators():
        return torch.get_rng_state().tolist(), str(np.random.get_state()), random.getstate()  # noqa: NPY002

    before = generators()
    first, again, other = (run(engine(seed=seed), stream()) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert generators() == before


@pytest.mark.parametrize("saved_after", [0, 2, 3])
def test_a_loaded_engine_goes_on_as_the_original_does(tmp_path, saved_after):
    blocks, original = stream(MIXED, blocks=8), engine(MIXED, weight=0.5)
    for block in blocks[:saved_after]:
        original.observe(block)
    original.save(tmp_path / "c.agog")
    loaded = Curiosity.load(tmp_path / "c.agog")
    assert np.array_equal(loaded.features(), original.features())
    assert np.array_equal(run(loaded, blocks[saved_after:]), run(original, blocks[saved_after:]))


def test_another_env_count_keeps_only_the_lifelong_state(tmp_path):
    original = engine()
    run(original, stream())
    original.save(tmp_path / "c.agog")
    loaded = Curiosity.load(tmp_path / "c.agog", num_envs=2)
    assert same(loaded.reward.state(), original.reward.state())
    assert original.features().any() and not loaded.features().any()
    assert loaded.observe(stream()[0][:, :2]).shape == (8, 2)


class Ones(Reward):
    def score(self, steps, memory):
        return np.ones(steps.valid.shape)


def test_a_file_never_imports_a_users_reward(tmp_path):
    engine(reward=Ones, weight=2, normalize=False).save(tmp_path / "c.agog")
    with pytest.raises(AgogError, match="pass it as reward="):
        Curiosity.load(tmp_path / "c.agog")
    assert (Curiosity.load(tmp_path / "c.agog", reward=Ones).observe(stream()[0]) == 2).all()


def test_floats_tensors_and_awkward_arrays_give_the_same_bonus():
    def flipped_and_read_only(values):
        values = values[::-1].copy()[::-1]
        values.flags.writeable = False
        return values

    def tensor(values):
        return torch.tensor(values, requires_grad=values.dtype.kind == "f")

    expected = run(engine(), stream())
    for change in (lambda values: values.astype(np.float64), flipped_and_read_only):
        assert np.allclose(run(engine(), [convert(change, b) for b in stream()]), expected)
    curiosity = engine()
    with torch.inference_mode():
        bonus = torch.cat([curiosity.observe(convert(tensor, block)) for block in stream()])
    assert np.allclose(bonus, expected) and isinstance(curiosity.features(), torch.Tensor)


def test_the_callers_arrays_are_copied():
    curiosity, bonuses = engine(), []
    for block in stream():
        bonuses.append(curiosity.observe(block))
        block.obs[:], block.next_obs[:] = 0, 0
    assert np.array_equal(np.concatenate(bonuses), run(engine(), stream()))


def spoil(steps, field, value):
    values = getattr(steps, field).astype(type(value))
    values[5, 2] = value
    return replace(steps, **{field: values})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: spoil(s, "next_obs", np.nan), "next_obs holds nan, at env 2, at step 5"),
        (lambda s: spoil(s, "reward", np.inf), "reward holds inf, at env 2, at step 5"),
        (lambda s: spoil(s, "action", 3), "action holds 3, at env 2.*from 0 to 2"),
        (lambda s: spoil(s, "action", 0.5), "whole numbers"),
        (lambda s: s[:, :2], r"\(8, 2\).*\(time, 3\)"),
        (lambda s: replace(s, obs=s.obs[..., :1]), r"\(8, 3, 1\).*\(8, 3, 4\)"),
        (lambda s: replace(s, terminated=s.terminated[0]), r"terminated has shape \(3,\)"),
        (lambda s: replace(s, obs=None), "obs must be an array of numbers"),
        (vars, "expected agog.Transitions"),
    ],
)
def test_bad_steps_are_named_and_change_nothing(change, message):
    curiosity, untouched = engine(), engine()
    with pytest.raises(AgogError, match=message):
        curiosity.observe(change(stream()[0]))
    assert same(curiosity.state(), untouched.state())


def test_a_missing_key_is_named():
    steps = stream(MIXED)[0]
    del steps.obs["place"]
    with pytest.raises(AgogError, match="obs lacks the key 'place'"):
        engine(MIXED).observe(steps)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": "wondr"}, "Did you mean: wonder"),
        ({"normalise": False}, "Did you mean: normalize"),
        ({"weight": float("nan")}, "weight must be finite"),
        ({"device": "toaster"}, "cannot use the device"),
        ({"learn_every": 0}, "learn_every"),
    ],
)
def test_bad_options_are_refused_at_construction(options, message):
    with pytest.raises(AgogError, match=message):
        engine(**options)


def test_filler_rows_earn_nothing_and_may_hold_anything():
    valid = np.ones((8, 3), bool)
    valid[5, 2] = False
    clean = [replace(block, valid=valid) for block in stream()]
    bonus = run(engine(), [spoil(spoil(block, "obs", np.nan), "action", 9) for block in clean])
    assert np.array_equal(bonus, run(engine(), clean)) and not bonus[5::8, 2].any()


@pytest.mark.parametrize("when", [0, 3])
def test_one_huge_value_leaves_later_bonuses_informative(when):
    blocks = stream(blocks=12)
    for block in blocks:  # a smooth signal, since noise would rightly pay nothing
        block.next_obs[:] = block.obs + 0.3 * (block.action[..., None] - 1)
    expected = run(engine(), blocks)[-16:]
    blocks[when].next_obs[5, 2, 0] = blocks[when].obs[6, 2, 0] = 1e6
    curiosity = engine()
    assert 0.5 < run(curiosity, blocks)[-16:].std() / expected.std() < 2
    assert curiosity.hasher.moments.deviation.max() < 5


def test_a_constant_feature_that_wakes_gives_a_bounded_bonus():
    blocks = stream(blocks=8)
    for block in blocks[:6]:
        block.obs[:], block.next_obs[:] = 1e9, 1e9
    bonus = run(engine(weight=1), blocks)
    alive = ~np.concatenate([block.terminated for block in blocks])
    assert 0 < np.abs(bonus * alive)[48:].max() <= 10


def test_memory_is_bounded_in_an_episode_that_never_ends(tmp_path):
    curiosity, sizes = engine(learn_every=3000), []
    for seed in range(3):
        curiosity.observe(random_steps(BOX, CHOICE, time=5000, seed=seed, ends=0))
        curiosity.save(tmp_path / "c.agog")
        sizes.append((tmp_path / "c.agog").stat().st_size)
    assert sizes[2] < 1.01 * sizes[0]


def path(places, **flags):
    """One env's walk through `places`, always with action 1."""
    places, no = np.array(places)[:, None], np.zeros((len(places) - 1, 1), bool)
    marks = {name: np.isin(np.arange(len(no)), rows)[:, None] for name, rows in flags.items()}
    fields = {"terminated": no, "truncated": no, **marks}
    return Transitions(obs=places[:-1], action=no + 1, next_obs=places[1:], reward=no, **fields)


@pytest.mark.parametrize("end", [{"terminated": [2]}, {"truncated": [2]}, {"first": [3]}])
def test_first_visits_start_afresh_with_each_episode(end):
    options = {"reward": "first-visit", "weight": 1, "normalize": False}
    walk = [0, 1, 2, 0, 1, 0]
    one, two = (Curiosity(CHOICE, CHOICE, **options) for _ in range(2))
    assert one.observe(path(walk)).ravel().tolist() == [1, 1, 0, 0, 0]
    assert two.observe(path(walk, **end)).ravel().tolist() == [1, 1, 0, 1, 0]


def test_features_tell_what_was_tried_from_here():
    curiosity = Curiosity(CHOICE, CHOICE)
    curiosity.observe(path([0, 1]))
    assert curiosity.features()[0, [0, 4, 5, 6]].tolist() == [1, 0, 0, 0]
    curiosity.observe(path([1, 0]))
    assert curiosity.features()[0, [0, 4, 5, 6]].tolist() == [0, 0, 1, 0]
