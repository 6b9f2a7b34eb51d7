import numpy as np
import pytest
from gymnasium import spaces
from toys import Spy, random_steps, same

from agog import AgogError, Curiosity

BOX, CHOICE = spaces.Box(0, 1, (2,)), spaces.Discrete(2)
STEPS = random_steps(BOX, CHOICE, time=5, envs=2)


def raw(**options):
    return Curiosity(BOX, CHOICE, 2, **{"reward": Spy, "normalize": False, "weight": 1, **options})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"weight": [(10, 1), (30, 0)]}, [1, 1, 0.5, 0, 0]),
        ({"weight": lambda seen: seen / 10}, [0, 1, 2, 3, 4]),
        ({"start_after": 15}, [0, 0, 1, 1, 1]),
    ],
)
def test_the_weight_follows_its_schedule(options, expected):
    curiosity, unit = raw(**options), raw().observe(STEPS)
    assert np.allclose([(curiosity.observe(STEPS) / unit).mean() for _ in range(5)], expected)


def test_points_are_saved_and_a_function_must_be_given_again(tmp_path):
    raw(reward="none", weight=[(0, 3), (9, 0)]).save(tmp_path / "points")
    assert Curiosity.load(tmp_path / "points").current_weight == 3
    raw(reward="none", weight=abs).save(tmp_path / "function")
    with pytest.raises(AgogError, match="pass it again"):
        Curiosity.load(tmp_path / "function")
    assert Curiosity.load(tmp_path / "function", weight=2).current_weight == 2


@pytest.mark.parametrize("weight", [[], [1, 2], [(5, 1), (5, 0)], [(0, float("nan"))], "1"])
def test_a_bad_weight_is_refused(weight):
    with pytest.raises(AgogError, match=r"schedule|weight"):
        raw(weight=weight)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_frozen_engine_pays_but_does_not_learn(frozen):
    curiosity, fresh = (Curiosity(BOX, CHOICE, 2, learn_every=10, frozen=frozen) for _ in range(2))
    assert curiosity.observe(STEPS).any()
    assert same(curiosity.reward.state(), fresh.reward.state()) == frozen


def test_a_sum_adds_its_parts_by_their_shares(tmp_path):
    shares = {"first-visit": 2, "wonder": 0.5}
    expected = sum(share * raw(reward=name).observe(STEPS) for name, share in shares.items())
    assert np.allclose(raw(reward=shares).observe(STEPS), expected)
    curiosity = Curiosity(BOX, CHOICE, 2, reward=shares, learn_every=20, progress=0.1)
    for _ in range(3):
        curiosity.observe(STEPS)
    curiosity.save(tmp_path / "sum")
    loaded = Curiosity.load(tmp_path / "sum")
    assert all(np.array_equal(loaded.observe(STEPS), curiosity.observe(STEPS)) for _ in range(3))


class Huge(Spy):
    def score(self, steps, memory):
        return 1e6 * steps.next_obs.reals[..., 0]


class Tiny(Spy):
    def score(self, steps, memory):
        return 1e-6 * steps.next_obs.reals[..., 1]


def test_normalised_parts_count_by_their_shares_not_their_units():
    steps = random_steps(BOX, CHOICE, time=200, envs=2, ends=0)
    curiosity = Curiosity(BOX, CHOICE, 2, reward={Huge: 1, Tiny: 1}, weight=1, learn_every=400)
    for _ in range(2):
        bonus = curiosity.observe(steps)
    assert np.corrcoef(bonus.ravel(), steps.next_obs.sum(-1).ravel())[0, 1] > 0.99
    assert bonus.std() > 0.05
