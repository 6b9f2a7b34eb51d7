import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from strangers import nested
from toys import random_steps, same

from agog import AgogError
from agog.spaces import Layout
from agog.spaces.components import Shape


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


def test_a_float_picture_is_not_rounded_unless_its_stored_layout_did_so():
    layout, faint = (
        Layout.of_observations(spaces.Box(0, 255, (16, 16, 3))),
        np.full((16, 16, 3), 0.4),
    )
    (part,) = layout.describe()
    assert np.allclose(Layout.from_description([part]).split(faint, ()).pooled().reals, 0.4 / 255)
    del part["unrounded"]
    older = Layout.from_description([part])
    assert older == layout and not older.split(faint, ()).images[0].any()


@pytest.mark.parametrize(
    ("high", "dtype", "value"),
    [(1, "f4", 25), (255, "i4", -999), (255, "u1", 0.5), (255, "u1", 256)],
)
def test_a_picture_far_outside_its_space_is_named(high, dtype, value):
    layout = Layout.of_observations(spaces.Dict(eye=spaces.Box(0, high, (16, 16, 3), dtype)))
    batch = np.zeros((3, 16, 16, 3))
    batch[2, 5, 5] = value
    with pytest.raises(AgogError, match=rf"obs\['eye'\] holds {value}.*at env 2.* 0 to {high}$"):
        layout.split({"eye": batch}, (3,))


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 1, 1)])
def test_new_minigrid_cells_are_told_from_each_other_and_from_the_old(shape):
    old = [(thing, colour, 0) for thing in range(11) for colour in range(6)]
    old += [
        (thing, colour, state) for thing in (4, 10) for colour in range(6) for state in (1, 2, 3)
    ]
    new = [(thing, colour, 0) for thing in range(2, 10) for colour in (6, 7, 8)]
    new += [(thing, colour, 0) for thing in range(11, 16) for colour in range(7)]
    new += [(4, 6, 1), (4, 6, 2), (4, 0, 4), (4, 0, 5), (11, 0, 1)]
    space = spaces.Dict(image=spaces.Box(0, 255, shape, np.uint8), direction=spaces.Discrete(4))
    layout, cells = Layout.of_observations(space), np.uint8(old + new)
    batch = {"image": cells.reshape(-1, *shape), "direction": np.zeros(len(cells), int)}
    codes = layout.split(batch, (len(cells),)).categories[:, 1:]
    assert np.array_equal(codes[: len(old)], old) and np.array_equal(cells[len(old) :], new)
    assert len(np.unique(codes, axis=0)) == len(cells) and (codes < (11, 6, 4)).all()
    with pytest.raises(AgogError, match="holds 256"):
        layout.split({"image": np.full(shape, 256), "direction": 0}, ())


@pytest.mark.parametrize(
    ("lay_out", "one", "other"),
    [
        (Layout.of_actions, spaces.Box(-1, 1, (2,)), spaces.Box(-1, 2, (2,))),
        (Layout.of_actions, spaces.Box(-1, 1, (2,)), spaces.Box(-np.inf, 1, (2,))),
        (Layout.of_actions, spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (2,), int)),
        (Layout.of_actions, *(spaces.Box(0, np.float32([*range(1, 30), n])) for n in (1, 2))),
        (Layout.of_actions, spaces.Discrete(3), spaces.Discrete(3, start=-1)),
        (Layout.of_observations, spaces.Discrete(3), spaces.Discrete(4)),
        (Layout.of_observations, spaces.Discrete(3), spaces.Discrete(3, start=1)),
        (Layout.of_observations, spaces.Box(0, 1, (16, 16, 3)), spaces.Box(0, 255, (16, 16, 3))),
        (
            lambda channels: Layout.of_observations(spaces.Box(0, 1, (16,) * 3), None, channels),
            "first",
            "last",
        ),
    ],
)
def test_layouts_whose_values_mean_something_else_differ_and_show_it(lay_out, one, other):
    stored = Layout.from_description(lay_out(one).describe())
    assert stored == lay_out(one) != lay_out(other) != stored
    assert str(stored) != str(lay_out(other))


def test_a_types_width_and_the_bounds_of_observed_reals_change_no_meaning():
    narrow, wide = (Layout.of_actions(spaces.Box(-0.1, 0.1, (2,), kind)) for kind in ("f4", "f8"))
    stored = Layout.from_description(Layout.of_observations(spaces.Box(0, 1, (2,))).describe())
    assert narrow == wide and stored == Layout.of_observations(spaces.Box(-9, 9, (2,)))
