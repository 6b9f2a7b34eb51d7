"""Each modern reward against its formula, worked out in plain loops from the reward's networks."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toys import random_steps

from agog import Curiosity, Transitions
from agog.encoders import quasimetric
from agog.encoders.whitening import WhitenedConvolutions
from agog.nets import hardware
from agog.rewards.modern import REWARDS
from agog.spaces.components import Components
from agog.steps import Steps

PLACES, MOVES = spaces.Discrete(7), spaces.Discrete(3)
BOX = spaces.Box(-1, 1, (3,))
ENVS, ROWS = 2, 30


def engine(reward, observations=PLACES, actions=MOVES, envs=ENVS, **options):
    options = {"weight": 1, "normalize": False, "learn_every": ROWS * envs, **options}
    return Curiosity(observations, actions, envs, reward=reward, **options)


def episode_start(seed):
    steps = random_steps(PLACES, MOVES, ROWS, ENVS, seed)
    return replace(steps, first=np.arange(ROWS)[:, None].repeat(ENVS, 1) == 0)


def compare(reward, formula, trained=True, **options):
    """`formula(reward, seen, actions, earlier)` is the pay for the last step of an episode so far.

    `earlier` is a list that belongs to the env, and lasts across its episodes.
    """
    curiosity, steps = engine(reward, **options), episode_start(1)
    if trained:
        curiosity.observe(episode_start(0))
    expected = np.zeros((ROWS, ENVS))
    for env in range(ENVS):
        seen, earlier = [], []
        for time in range(ROWS):
            seen = [*(seen or [steps.obs[time, env]]), steps.next_obs[time, env]]
            with torch.no_grad():
                expected[time, env] = formula(
                    curiosity.reward, seen, steps.action[time, env], earlier
                )
            seen = [] if steps.terminated[time, env] else seen
    assert expected.std() > 0
    assert np.allclose(curiosity.observe(steps), expected, 2e-3, 1e-4 * np.abs(expected).max())


def code(network, *categories):
    return network(Components(np.array([categories], np.int32), np.zeros((1, 0))))[0]


def with_action(vector, action):
    return torch.cat([vector, torch.eye(3)[action]])


def novelty(rnd, place):
    return torch.dist(code(rnd.predictor, place), code(rnd.target, place)).item()


def test_rnd():
    compare("rnd", lambda reward, seen, *_: novelty(reward, seen[-1]) ** 2)


def test_noveld():
    def formula(reward, seen, *_):
        gain = novelty(reward, seen[-1]) - 0.5 * novelty(reward, seen[-2])
        return 0 if seen[-1] in seen[:-1] else max(gain, 0)

    compare("noveld", formula)


def test_icm():
    def formula(reward, seen, action, _):
        before, after = (code(reward.features.embedding, place) for place in seen[-2:])
        return ((reward.features.forward(with_action(before, action)) - after) ** 2).mean() / 2

    compare("icm", formula)


def test_ride():
    def formula(reward, seen, *_):
        before, after = (code(reward.features.embedding, place) for place in seen[-2:])
        return torch.dist(before, after) / seen.count(seen[-1]) ** 0.5

    compare("ride", formula)


def test_disagreement():
    def formula(reward, seen, action, _):
        inputs = with_action(code(reward.embedding, seen[-2]), action)
        return torch.stack([model(inputs) for model in reward.models]).var(0).mean()

    compare("disagreement", formula)


def test_e3b():
    def formula(reward, seen, *_):
        codes = torch.stack([code(reward.features.embedding, place) for place in seen[1:]]).double()
        covariance = 0.1 * torch.eye(40) + codes[:-1].T @ codes[:-1]
        return codes[-1] @ torch.linalg.solve(covariance, codes[-1]) if len(codes) > 1 else 0

    compare("e3b", formula, width=40)


def pseudo_count_pay(reward, seen, distances):
    *stored, new = (code(reward.features.embedding, place) for place in seen)
    nearest = sorted(torch.dist(old, new).item() ** 2 for old in stored)[:3]
    distances += nearest
    apart = [max(squared / (np.mean(distances) + 1e-8) - 0.008, 0) for squared in nearest]
    return 1 / (sum(1e-4 / (d + 1e-4) for d in apart) ** 0.5 + 0.001)


def test_pseudo_counts():
    compare("pseudo-counts", lambda r, seen, _, e: pseudo_count_pay(r, seen, e), False, k=3)


def test_pseudo_counts_pay_nothing_for_a_worn_out_place():
    still = random_steps(spaces.Discrete(1), MOVES, 70, ENVS, ends=0)
    pay = engine("pseudo-counts", k=100).observe(still)[:, 0]
    assert pay[62] == pytest.approx(63**-0.5, 1e-2) and not pay[64:].any()


def test_ngu():
    def formula(reward, seen, _, earlier):
        distances, errors = earlier[:] = earlier or [[], []]
        errors.append(novelty(reward.lifelong, seen[-1]) ** 2)
        scaling = 1 + (errors[-1] - np.mean(errors)) / (np.std(errors) + 1e-9)
        return pseudo_count_pay(reward, seen, distances) * min(max(scaling, 1), 5)

    compare("ngu", formula, trained=False, k=3)


def test_re3():
    def formula(reward, seen, _, earlier):
        earlier.append(code(reward.embedding, seen[-1]))
        distances = sorted(torch.dist(old, earlier[-1]) for old in earlier[-9:-1])
        return np.log(1 + distances[1].item()) if len(distances) >= 2 else 0

    compare("re3", formula, trained=False, k=2, capacity=8)


def one_way(x, y):
    half = len(x) // 2
    return (x[:half] - y[:half]).relu().max() + torch.dist(x[half:], y[half:])


def test_etd():
    def formula(reward, seen, *_):
        *stored, new = (code(reward.embedding.embedding, place)[:-1] for place in seen)
        return min(one_way(old, new) for old in stored)

    compare("etd", formula)


def test_etd_trains_on_the_distance_that_it_pays():
    x, y = codes = torch.randn(2, 5, 8, generator=torch.Generator().manual_seed(0)).requires_grad_()
    plain = torch.stack([torch.stack([one_way(a, b) for b in y]) for a in x])
    fast = quasimetric.distances(x, y)
    gradients = [
        torch.autograd.grad(d.square().sum(), codes, retain_graph=True)[0] for d in (plain, fast)
    ]
    assert torch.allclose(fast, plain, atol=1e-4) and torch.allclose(*gradients, atol=1e-3)


def test_deir():
    def formula(reward, seen, *_):
        e, h = [code(reward.embedding.embedding, place) for place in seen], [torch.zeros(128)]
        for observation in e[:-1]:
            h.append(reward.embedding.cell(observation, h[-1]))
        pairs = zip(e[:-1], h[:-1], strict=True)
        return min(torch.dist(a, e[-1]) ** 2 / (torch.dist(b, h[-1]) + 1e-6) for a, b in pairs)

    compare("deir", formula)


def squared_error(model, seen, action):
    return ((code(model, seen[-2], action) - torch.eye(7)[seen[-1]]) ** 2).mean()


def test_lpm():
    def formula(reward, seen, action, _):
        expected = reward.level + code(reward.expected, seen[-2], action)[0]
        return expected - squared_error(reward.model, seen, action).log()

    compare("lpm", formula)
    assert not engine("lpm").observe(episode_start(0)).any()


def test_gamma_progress():
    def formula(reward, seen, action, _):
        return squared_error(reward.old, seen, action) - squared_error(reward.model, seen, action)

    compare("gamma-progress", formula)
    curiosity = engine("gamma-progress", gamma=0.75)
    start = curiosity.reward.model.trunk.bias.detach().clone()
    curiosity.observe(episode_start(0))  # one gradient step
    reward = curiosity.reward
    assert torch.allclose(reward.old.trunk.bias, 0.75 * start + 0.25 * reward.model.trunk.bias)


@pytest.mark.parametrize("observations", [BOX, spaces.Tuple([BOX, PLACES])])
def test_sharing_codes_between_steps_leaves_icms_gradient_as_it_is(observations, monkeypatch):
    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: False)
    actions = spaces.Tuple([MOVES, BOX])
    curiosity = engine("icm", observations, actions, learning_rate=0)
    steps = random_steps(observations, actions, ROWS, ENVS)
    (steps.obs if observations is BOX else steps.obs[0])[7] += (
        1  # so that not every step follows on from the last
    )
    curiosity.observe(steps)
    features = curiosity.reward.features
    shared, flat = (
        features.fitter.optimiser.gradient.clone(),
        Steps.check(steps, curiosity.observations, curiosity.actions)[np.ones((ROWS, ENVS), bool)],
    )
    before, after = features.embedding(flat.obs), features.embedding(flat.next_obs)
    action, guess = (
        features.actions.encode(flat.action),
        features.inverse(torch.cat([before, after], 1)),
    )
    inverse = torch.nn.functional.cross_entropy(guess[:, :3], action[:, :3])
    inverse += (guess[:, 3:] - action[:, 3:]).square().sum(1).mean() / 2
    forward = (features.forward(torch.cat([before, action], 1)) - after).square().mean()
    features.fitter.optimiser.minimise(0.8 * inverse + 0.2 * forward)
    assert shared.any() and torch.allclose(shared, features.fitter.optimiser.gradient, atol=1e-5)


def walk(seed, rows=128, envs=4, size=24):
    """Steps left and right along a corridor."""
    rng = np.random.default_rng(seed)
    action, places = rng.integers(2, size=(rows, envs)), [rng.integers(size, size=envs)]
    for row in action:
        places.append(np.clip(places[-1] + 2 * row - 1, 0, size - 1))
    places, no = np.array(places), np.zeros((rows, envs), bool)
    ends = np.arange(rows)[:, None].repeat(envs, 1) == rows - 1
    return Transitions(
        obs=places[:-1],
        action=action,
        next_obs=places[1:],
        reward=no,
        terminated=no,
        truncated=ends,
    )


def trained_on_corridor(reward, learning_rate=1e-3, blocks=12):
    curiosity = engine(
        reward, spaces.Discrete(32), MOVES, 4, learning_rate=learning_rate, batch=128
    )
    for seed in range(blocks):
        curiosity.observe(walk(seed))
    return curiosity


def jumbled(steps):
    return replace(steps, next_obs=np.random.default_rng(steps.obs.sum()).permuted(steps.next_obs))


def elsewhere(steps):
    return replace(steps, obs=steps.obs + 24, next_obs=steps.next_obs + 24)


@pytest.mark.parametrize(
    ("reward", "change", "least"),
    [("rnd", elsewhere, 3), ("disagreement", elsewhere, 1.25), ("icm", jumbled, 1.15)],
)
def test_what_was_learned_pays_less_than_what_was_not(reward, change, least):
    def ratio(curiosity):
        known = walk(99, size=8)
        return curiosity.score(change(known)).mean() / curiosity.score(known).mean()

    assert ratio(trained_on_corridor(reward)) > least > ratio(trained_on_corridor(reward, 0, 1))


@pytest.mark.parametrize(
    ("reward", "figure", "blocks", "share"),
    [("e3b", "action_error", 16, 0.5), ("deir", "code_loss", 4, 0.8), ("etd", "code_loss", 3, 0.9)],
)
def test_the_codes_learn(reward, figure, blocks, share):
    learned, control = trained_on_corridor(reward, 1e-3, blocks), trained_on_corridor(reward, 0, 1)
    assert learned.diagnostics[figure] < share * control.diagnostics[figure]


@pytest.mark.parametrize("reward", ["lpm", "gamma-progress"])
def test_progress_pays_for_a_pattern_and_not_for_noise(reward):
    def late_pay(change):
        options = {"gamma": 0.9} if reward == "gamma-progress" else {}
        curiosity = engine(reward, spaces.Discrete(32), MOVES, 4, batch=128, **options)
        return np.mean([curiosity.observe(change(walk(seed))) for seed in range(16)][10:])

    assert late_pay(lambda steps: steps) > 3 * abs(late_pay(jumbled))


def test_an_ellipse_stays_exact_through_a_long_episode():
    curiosity = engine("e3b", envs=1, width=16, learn_every=10**6)
    steps = random_steps(PLACES, MOVES, 500, 1, ends=0)[np.arange(100_000) % 500]
    pay, places = curiosity.observe(steps)[:, 0], steps.next_obs[:, 0]
    codes = torch.stack([code(curiosity.reward.features.embedding, p) for p in range(7)]).detach()
    stored, new = codes.double()[places[:-1]], codes.double()[places[-1]]
    exact = new @ torch.linalg.solve(0.1 * torch.eye(16) + stored.T @ stored, new)
    assert pay[0] == 0 < pay[1:].min() and pay[-1] == pytest.approx(exact.item(), 0.02)


@pytest.mark.parametrize("reward", REWARDS)
def test_a_frozen_engines_state_stops_growing(reward, tmp_path):
    bounded = {"capacity": 40} if reward in ("pseudo-counts", "ngu", "re3", "deir", "etd") else {}
    curiosity, sizes = engine(reward, frozen=True, **bounded), []
    for seed in range(2):
        curiosity.observe(random_steps(PLACES, MOVES, 100, ENVS, seed, ends=0))
        curiosity.save(tmp_path / "c.agog")
        sizes.append((tmp_path / "c.agog").stat().st_size)
    assert sizes[1] < sizes[0] + 100


def test_deir_goes_on_with_another_env_count():
    curiosity = engine("deir")
    curiosity.observe(episode_start(0)[:10])
    resized = Curiosity.from_state(deepcopy(curiosity.state()), num_envs=1)
    resized.observe(random_steps(PLACES, MOVES, 2 * ROWS, 1))
    assert np.isfinite(resized.diagnostics["code_loss"])


@pytest.mark.parametrize("channels", [3, 4])
def test_pixels_are_standardised_one_by_one(channels):
    images = np.random.default_rng(0).integers(256, size=(20, channels, 16, 18), dtype=np.uint8)
    whitened = WhitenedConvolutions([], images.shape[1:])
    whitened.adapt(images)
    expected = (images - images.mean(0)) / images.std(0)
    assert np.allclose(whitened(torch.as_tensor(images)), expected, atol=1e-3)
    with torch.autocast("cpu"):
        assert np.allclose(whitened(torch.as_tensor(images)).float(), expected, atol=2e-2)
