import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toys import random_steps, same

from agog import AgogError
from agog.components import Shape
from agog.spaces import Layout

leaves = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-3, 3)),
    st.just(spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-2, 0]])),
    st.builds(spaces.MultiBinary, st.sampled_from([3, [2, 2]])),
    st.builds(spaces.Box, st.just(-1), st.just(1), st.sampled_from([(), (3,), (2, 2)])),
    st.just(spaces.Box(-2, 5, (2,), int)),
)
nested = st.recursive(
    leaves,
    lambda inner: (
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)
        | st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
    ),
    max_leaves=5,
)


@given(nested)
def test_splitting_and_joining_lose_nothing(space):
    layout = Layout.from_description(Layout.of_actions(space).describe())
    batch = random_steps(space, space).action
    components = layout.split(batch, (8, 3))
    assert (components.categories >= 0).all() and (components.categories < layout.shape.sizes).all()
    joined = layout.arrays(layout.join(components), (8, 3), "joined")
    assert all(map(np.array_equal, joined, layout.arrays(batch, (8, 3), "batch")))


def test_the_order_of_a_dicts_keys_does_not_matter():
    parts = [("b", spaces.Discrete(2)), ("a", spaces.Discrete(3))]
    one, other = (Layout.of_observations(spaces.Dict(p)) for p in (parts, parts[::-1]))
    assert same(one.describe(), other.describe())


def test_minigrid_is_read_as_codes_without_its_mission(caplog):
    layout = Layout.of_observations(gym.make("minigrid:MiniGrid-Empty-5x5-v0").observation_space)
    assert layout.shape == Shape((4, *(11, 6, 4) * 49))
    assert "mission" in caplog.text


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((84, 84), {}, (1, 84, 84)),
        ((4, 84, 84), {}, (4, 84, 84)),
        ((60, 80, 3), {}, (3, 60, 80)),
        ((4, 60, 80, 3), {}, (12, 60, 80)),
        ((4, 60, 80, 3), {"newest_frame": True}, (3, 60, 80)),
        ((84, 84, 4), {"newest_frame": True}, (1, 84, 84)),
        ((16, 16, 20), {"channels": "last"}, (20, 16, 16)),
    ],
)
def test_images_are_arranged_channels_first(shape, options, expected):
    layout = Layout.of_observations(spaces.Box(0, 255, shape, np.uint8), **options)
    assert layout.shape == Shape(images=(expected,))


def test_an_image_is_the_same_in_any_layout_and_scale():
    pixels = np.random.default_rng(0).integers(256, size=(2, 3, 20, 24), dtype=np.uint8)
    for space, batch in [
        (spaces.Box(0, 255, (20, 24, 3), np.uint8), pixels.transpose(0, 2, 3, 1)),
        (spaces.Box(0, 1, (3, 20, 24)), pixels / 255),
        (spaces.Box(0, 255, (3, 20, 24)), pixels.astype(np.float32)),
    ]:
        assert np.array_equal(Layout.of_observations(space).split(batch, (2,)).images[0], pixels)


def test_pooling_averages_cells():
    pixels = np.random.default_rng(0).integers(256, size=(1, 64, 64), dtype=np.uint8)
    pooled = (
        Layout.of_observations(spaces.Box(0, 255, (64, 64), np.uint8)).split(pixels, (1,)).pooled()
    )
    assert np.allclose(pooled.reals, pixels.reshape(32, 2, 32, 2).mean((1, 3)).ravel() / 255)


@pytest.mark.parametrize(
    "odd",
    [spaces.Text(5), spaces.Sequence(spaces.Discrete(2)), spaces.Graph(spaces.Discrete(2), None)],
)
def test_unreadable_spaces_are_refused_unless_keys_leave_them_out(odd):
    space = spaces.Dict(odd=odd, inner=spaces.Dict(fine=spaces.Discrete(2)))
    with pytest.raises(AgogError, match=r"odd is a .*keys="):
        Layout.of_observations(space)
    assert Layout.of_observations(space, ["inner.fine"]).shape == Shape((2,))
    with pytest.raises(AgogError, match="Did you mean: inner"):
        Layout.of_observations(space, ["iner"])


def test_too_many_categories_are_refused():
    with pytest.raises(AgogError, match="1,000,000 categories"):
        Layout.of_observations(spaces.Discrete(2**40))
