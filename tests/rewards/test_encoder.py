"""A user's `nn.Module` in place of a reward's own embedding network."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from toys import random_steps

import agog
from agog import AgogError, Curiosity, check_reward
from agog.checkpoint.run_folder import RunFolder
from agog.encoders.custom import CustomInput
from agog.integrations.engines import copy_of
from agog.rewards import REWARDS, modern
from agog.training.averaging import _parts

SPACE = spaces.Dict(
    cell=spaces.Discrete(4, start=7),
    speed=spaces.Box(-1, 1, (2,)),
    view=spaces.Box(0, 255, (24, 20, 3), np.uint8),
)
ACTIONS = spaces.Dict(gear=spaces.Discrete(3), turn=spaces.Box(-1, 1, (1,)))
EMBEDDING = ["wonder", "factorial", *modern.REWARDS]
# For each encoder that a reward builds, whether it is trained.
TRAINED = {"re3": [False], "disagreement": [False], "ngu": [True, True, False]}
TRAINED |= {"rnd": [True, False], "noveld": [True, False]}
TRAINED |= {"lpm": [True, True], "gamma-progress": [True, True]}


class CNN(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.pixels = nn.Sequential(
            nn.Conv2d(space["view"].shape[0], 4, 4, 4), nn.BatchNorm2d(4), nn.Flatten()
        )
        self.out, self.shown = nn.Sequential(nn.Dropout(), nn.LazyLinear(7)), []

    def forward(self, obs):
        self.shown.append(obs)
        return self.out(torch.cat([self.pixels(obs["view"]), obs["speed"]], 1))


def engine(reward="wonder", **options):
    options = {"encoder": CNN, "learn_every": 24, "noise_filter": False} | options
    return Curiosity(SPACE, ACTIONS, 3, reward=reward, weight=1, normalize=False, **options)


def block(seed=0):
    return random_steps(SPACE, ACTIONS, seed=seed)


def encoders(curiosity):
    found = (part.encoder for part in _parts(curiosity.reward) if isinstance(part, CustomInput))
    return list(dict.fromkeys(found))


@pytest.mark.parametrize("reward", EMBEDDING)
def test_the_cnn_gets_the_pixels_and_is_trained_where_the_method_trains(reward):
    curiosity, steps = engine(reward), block()
    built = encoders(curiosity)
    before = [cnn.pixels[0].weight.clone() for cnn in built]
    curiosity.observe(steps)
    moved = [not cnn.pixels[0].weight.equal(old) for cnn, old in zip(built, before, strict=True)]
    assert sorted(moved) == sorted(TRAINED.get(reward, [True]))

    picture = torch.tensor(steps.next_obs["view"][3, 1]).permute(2, 0, 1) / 255
    for cnn in built:
        shown = {key: torch.cat([obs[key] for obs in cnn.shown]) for key in SPACE}
        row = (shown["view"] == picture).flatten(1).all(1).nonzero()[0, 0]
        assert shown["cell"][row] == steps.next_obs["cell"][3, 1] - 7
        assert shown["speed"][row].tolist() == steps.next_obs["speed"][3, 1].tolist()


@pytest.mark.parametrize("reward", ["wonder", "lpm", "deir"])
def test_a_reward_keeps_its_rules_despite_dropout_and_batch_norm(reward):
    check_reward(reward, SPACE, ACTIONS, encoder=CNN)


class Blind(nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, obs):
        return torch.ones(len(obs["speed"]), 1)


def test_wonder_measures_novelty_by_the_encoder():
    blind, seeing = (engine(encoder=kind, progress=0).observe(block()) for kind in (Blind, CNN))
    assert blind.max() < 1e-4 and seeing.min() > 0.01


@pytest.mark.parametrize("reward", ["wonder", "rnd"])
def test_the_encoder_sees_the_bonus_keys_with_their_noise_blanked(reward):
    curiosity = engine(reward, bonus_keys=["view", "speed"])
    curiosity.hasher.kept[2:] = False  # all but the cell and the first speed
    cnn = encoders(curiosity)[0]
    cnn.shown.clear()
    curiosity.observe(block())
    assert len(cnn.shown) > 1
    for obs in cnn.shown:
        assert obs.keys() == {"view", "speed"} and obs["speed"][:, 0].all()
        assert not obs["view"].any() and not obs["speed"][:, 1].any()


def test_wonder_remembers_a_bounded_number_of_pictures_and_pads_their_batches():
    class Corner(nn.Module):
        def __init__(self, space):
            super().__init__()
            self.sizes = set()

        def forward(self, pictures):
            self.sizes.add(len(pictures))
            return pictures[:, 0, 0, :4]

    space = spaces.Box(0, 255, (256, 256, 3), np.uint8)
    curiosity = Curiosity(space, ACTIONS, encoder=Corner, noise_filter=False, learn_every=49)
    curiosity.observe(random_steps(space, ACTIONS, 49, 1, ends=0))
    assert curiosity.memory.counts[0] == 50 and curiosity.memory.images[0].nbytes <= 2**23
    assert encoders(curiosity)[0].sizes == {1, 3, 10, 18, 32}


def test_loading_takes_the_encoder_again(tmp_path):
    saved, path = engine({"wonder": 1, "first-visit": 1}), tmp_path / "engine"
    saved.observe(block())
    saved.save(path)
    copies = copy_of(saved), Curiosity.load(path, encoder=f"{__name__}:CNN")
    expected = [saved.observe(block(seed)) for seed in (1, 2)]
    for copy in copies:
        assert np.array_equal([copy.observe(block(seed)) for seed in (1, 2)], expected)
    with pytest.raises(AgogError, match="has the encoder 'CNN': pass it as encoder="):
        Curiosity.load(path)
    with pytest.raises(AgogError, match="do not fit this encoder; they are of 'CNN'"):
        Curiosity.load(path, encoder=Blind)
    with pytest.raises(AgogError, match="has its reward's own encoder"):
        Curiosity.from_state(engine(encoder=None).state(), encoder=CNN)


@pytest.mark.parametrize("reward", sorted(REWARDS.keys() - EMBEDDING))
def test_a_reward_that_embeds_nothing_refuses_an_encoder(reward):
    with pytest.raises(AgogError, match=f"'{reward}' embeds no observations"):
        engine(reward)


def returning(function):
    return type("Odd", (Blind,), {"forward": lambda self, obs: function(obs["speed"])})


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (Blind(None), "must be a subclass of torch.nn.Module.*not an instance of Blind"),
        ("cnn", "or 'module:Class', not 'cnn'"),
        ("nowhere:CNN", "cannot import the encoder 'nowhere:CNN'"),
        (nn.Linear, r"cannot be built as Linear\(observation_space\).*TypeError"),
        (returning(lambda x: x @ torch.ones(5, 5)), "cannot take a batch.*RuntimeError"),
        (returning(lambda x: (x, x)), r"\[batch, features\].*returned tuple"),
        (returning(lambda x: x.long()), "returned torch.int64"),
        (returning(lambda x: x[:, 0]), r"returned the shape \[1\]"),
        (returning(lambda x: x.sum()), r"returned the shape \[\]"),
        (returning(lambda x: x[:, None]), r"returned the shape \[1, 1, 2\]"),
        (returning(lambda x: x.view(1, -1)), r"batch of 3 it returned the shape \[1, 6\]"),
        (returning(lambda x: x[:, :0]), "no features"),
        (returning(lambda x: x / 0), "NaN or infinity"),
    ],
)
def test_a_wrong_encoder_is_refused_at_once(encoder, message):
    with pytest.raises(AgogError, match=message):
        engine(encoder=encoder)


def test_features_that_turn_to_nan_are_named():
    with pytest.raises(AgogError, match="the encoder Odd returned NaN"):
        engine(encoder=returning(torch.sqrt)).observe(block())


def test_a_run_resumes_with_all_three_options(tmp_path):
    options = {"encoder": Target, "bonus_keys": ["target"], "noise_filter": True, "rollout": 16}
    run = agog.train("toys:Aim-v0", reward="rnd", steps=600, out=tmp_path, **options)
    assert agog.train(resume=run.path, encoder=Target, steps=1500).summary["steps"] >= 1500
    engine = Curiosity.from_state(RunFolder(tmp_path).load()["curiosity"], encoder=Target)
    assert engine.bonus_keys.keys == ["target"] and engine.noise_filter is not None
    assert len(encoders(engine)) == 2


class Target(Blind):
    def forward(self, obs):
        return obs["target"][:, None]
