"""The engine's noise filter and `bonus_keys` decide what any reward sees."""

import numpy as np
import pytest
from gymnasium import spaces
from toys import Spy, as_version, random_steps, same

from agog import AgogError, Curiosity, History, Transitions, check_reward, checkpoint
from agog.checkpoint import capture
from agog.rewards import REWARDS

ENVS, ROWS, PLACES = 16, 64, 12
RAW = {"weight": 1, "normalize": False, "learn_every": ENVS * ROWS}
WATCH = 2
ACTIONS = spaces.Discrete(3)
PLACE = spaces.Discrete(PLACES)
SCREENS = {
    "categories": spaces.MultiDiscrete([8] * 6),
    "reals": spaces.Box(0, 1, (6,)),
    "picture": spaces.Box(0, 255, (21, 21, 3), np.uint8),  # its last cells are cut short
}


def room(screen="categories"):
    return spaces.Dict(place=PLACE, tv=SCREENS[screen])


def walk(seed, screen="categories"):
    """Episodes of 16 steps on a ring. Watching stays put, and redraws the TV.

    Only the left 10 columns of a picture are redrawn; the rest is a grey wall.
    """
    rng, space = np.random.default_rng(seed), SCREENS[screen]
    action = rng.integers(3, size=(ROWS, ENVS))
    space.seed(seed)
    frames = np.array([[space.sample() for _ in range(ENVS)] for _ in range(ROWS + 1)])
    if screen == "picture":
        frames[:, :, :, 10:] = 99
    for row in range(ROWS):
        frames[row + 1, action[row] != WATCH] = frames[row, action[row] != WATCH]
    moves = np.concatenate([rng.integers(PLACES, size=(1, ENVS)), np.array([1, -1, 0])[action]])
    place, no = moves.cumsum(0) % PLACES, np.zeros((ROWS, ENVS), bool)
    return Transitions(
        obs={"place": place[:-1], "tv": frames[:-1]},
        action=action,
        next_obs={"place": place[1:], "tv": frames[1:]},
        reward=no,
        terminated=no,
        truncated=no | (np.arange(ROWS) % 16 == 15)[:, None],
    )


def trained(screen="categories", blocks=3, **options):
    engine = Curiosity(room(screen), ACTIONS, ENVS, **RAW, **options)
    for seed in range(blocks):
        engine.observe(walk(seed, screen))
    return engine


@pytest.mark.parametrize("screen", ["categories", "reals"])
@pytest.mark.parametrize("reward", ["first-visit", "etd"])
@pytest.mark.parametrize("remedy", [{"noise_filter": True}, {"bonus_keys": ["place"]}])
def test_any_reward_stops_paying_for_a_noisy_tv(reward, screen, remedy):
    steps = walk(9, screen)
    fooled, cured = (trained(screen, reward=reward, **o).observe(steps) for o in ({}, remedy))
    watching = steps.action == WATCH
    assert fooled[watching].mean() > 0.5 * fooled[~watching].mean() > 0
    assert cured[watching].mean() < 0.001 * cured[~watching].mean()


class Reader(Spy):
    def __init__(self, context):
        super().__init__(context)
        self.context, self.shown = context, []

    def score(self, steps, memory):
        self.shown.append(steps)
        return np.zeros(steps.valid.shape)

    def learn(self, steps, memory):
        self.shown.append(steps)
        return {}

    def bits(self, steps):
        self.shown.append(steps)
        return np.zeros(steps.valid.shape)


@pytest.mark.parametrize("in_a_sum", [False, True])
def test_a_users_reward_gets_pictures_with_their_noise_blanked(in_a_sum):
    options = {"reward": {"wonder": 1, Reader: 1}} if in_a_sum else {"reward": Reader}
    engine = trained("picture", noise_filter=None if in_a_sum else True, **options)
    reader = engine.reward.parts[1] if in_a_sum else engine.reward
    assert reader.shown[0].next_obs.images[0][..., :10].any()
    mask = engine.noise_mask
    assert mask["tv"].shape == (21, 21, 3) and not mask["place"]
    assert mask["tv"][:, :10].mean() > 0.95 and not mask["tv"][:, 10:].any()
    assert np.array_equal(reader.context.noise_mask.images[0], mask["tv"].transpose(2, 0, 1))

    reader.shown.clear()
    engine.score(walk(8, "picture"), episodic=False)
    engine.observe(walk(9, "picture"))
    assert len(reader.shown) == (3 if in_a_sum else 5)
    for steps in (*reader.shown, reader.blocks[-1]):
        for batch in (steps.obs, steps.next_obs):
            assert np.mean(batch.images[0][..., :10] == 0) > 0.95
            assert (batch.images[0][..., 10:] == 99).all() and batch.categories.any()


@pytest.mark.parametrize(
    ("options", "on"),
    [
        ({}, True),
        ({"reward": {"none": 1, "wonder": 1}}, True),
        ({"reward": "factorial", "inner": "wonder"}, True),
        ({"judge": False}, False),
        ({"noise_filter": False}, False),
        ({"reward": "first-visit"}, False),
        ({"reward": "none", "noise_filter": True}, True),
    ],
)
def test_the_filter_is_on_for_wonder_unless_told_otherwise_and_is_saved(options, on):
    engine = trained(**options)
    loaded = Curiosity.from_state(engine.state())
    assert engine.noise_mask["tv"].tolist() == loaded.noise_mask["tv"].tolist() == [on] * 6
    for seed in (7, 8, 9):
        assert np.array_equal(engine.observe(walk(seed)), loaded.observe(walk(seed)))
    assert same(engine.state(), loaded.state())


@pytest.mark.parametrize(
    ("options", "carried"),
    [({}, True), ({"reward": {"none": 1, "wonder": 1}}, True), ({"judge": False}, False)],
)
def test_wonders_old_filter_becomes_the_engines(tmp_path, options, carried):
    engine = trained(**options)
    checkpoint.save(tmp_path / "old", "curiosity engine", 3, as_version(3, engine.state()))
    loaded = Curiosity.load(tmp_path / "old").noise_filter
    assert same(capture(loaded), capture(engine.noise_filter)) and (loaded is not None) == carried


@pytest.mark.parametrize("reward", REWARDS)
def test_every_reward_works_when_a_part_is_blank(reward):
    space = spaces.Dict(SCREENS)
    engine = Curiosity(space, ACTIONS, 3, reward=reward, learn_every=24)
    engine.noise_filter = None  # so that this mask stays
    engine.hasher.kept[1::2] = False
    for seed in range(3):
        assert np.isfinite(engine.observe(random_steps(space, ACTIONS, seed=seed))).all()


@pytest.mark.parametrize("reward", ["wonder", "rnd", "first-visit"])
def test_bonus_keys_pay_as_if_nothing_else_were_observed(reward):
    space = spaces.Dict(a=spaces.Dict(SCREENS), b=spaces.Dict(SCREENS), c=PLACE)
    keys, options = ["b.picture", "b.reals", "c"], {"noise_filter": False, "learn_every": 24}
    chosen, alone = (
        Curiosity(space, ACTIONS, 3, reward=reward, **options, **{name: keys})
        for name in ("bonus_keys", "keys")
    )
    for seed in range(4):
        steps = random_steps(space, ACTIONS, seed=seed)
        assert np.array_equal(chosen.observe(steps), alone.observe(steps))
        chosen = Curiosity.from_state(chosen.state())
    assert np.array_equal(chosen.features(), alone.features())


def test_the_history_and_the_mask_keep_what_the_bonus_leaves_out(tmp_path):
    engine = trained(bonus_keys=["place"], history=tmp_path / "history")
    engine.history.close()
    assert engine.hasher.kept.tolist() == [True] + [False] * 6
    assert History(tmp_path / "history").observations == engine.observations
    assert [part.name for part in engine.observations.parts] == ["place", "tv"]


def test_noise_is_blanked_within_the_bonus_keys():
    reader = trained("reals", reward=Reader, noise_filter=True, bonus_keys="tv").reward
    first, last = reader.blocks[0].next_obs, reader.blocks[-1].next_obs
    assert first.reals.all() and not last.reals.any() and not last.categories.size


def test_the_checker_takes_these_options():
    check_reward("wonder", room(), ACTIONS, bonus_keys=["place"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bonus_keys": ["plaec"]}, "unknown bonus key 'plaec'. Did you mean: place"),
        ({"bonus_keys": ["tv"], "keys": ["place"]}, "unknown bonus key 'tv'. Choose from: place"),
        ({"bonus_keys": []}, "no parts"),
        ({"noise_filter": "yes"}, "noise_filter must be true or false"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(AgogError, match=message):
        Curiosity(room(), ACTIONS, **options)
