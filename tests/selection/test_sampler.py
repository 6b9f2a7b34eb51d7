import io
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from agog import AgogError, CuriousSampler, experiments

SIZE = 600
SOURCES = np.array(["learnable", "junk", "mastered"])[np.arange(SIZE) % 3]


def losses(batch, step):
    """A model's losses, by source: falling, high and flat, and nil."""
    levels = torch.tensor([3 / (1 + step / 20) ** 0.5, 5.0, 0.0])
    return levels[batch % 3] * (1 + 0.1 * torch.sin(batch * 1.7 + step))


def training(sampler, step=0, **options):
    loader = DataLoader(range(SIZE), 32, sampler=sampler, **options)
    while True:
        for batch in loader:
            sampler.update(losses(batch, step))
            step += 1
            yield batch.tolist()


def stored(sampler):
    file = io.BytesIO()
    torch.save(sampler.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("sources", [SOURCES, None])
def test_it_moves_to_where_the_loss_falls(sources):
    batches = list(islice(training(CuriousSampler(SIZE, sources)), 200))
    first, last = (np.bincount(np.concatenate(part) % 3) for part in (batches[:8], batches[-50:]))
    assert first.min() > 0.25 * first.sum()
    assert last[0] > 0.65 * last.sum() and 0 < last[1] < 0.05 * last.sum()


@given(st.lists(st.integers(0, 6), min_size=1, max_size=200), st.booleans())
def test_the_first_epoch_shows_every_example_once(labels, by_source):
    sampler = CuriousSampler(labels, labels if by_source else None)
    assert sorted(sampler) == list(range(len(labels))) and len(sampler) == len(labels)


@pytest.mark.parametrize(
    ("sources", "stop", "workers"),
    [(SOURCES, 0, 0), (SOURCES, 19, 0), (SOURCES, 26, 2), (None, 37, 2), (None, 50, 0)],
)
def test_it_resumes_exactly(sources, stop, workers):
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    sampler, resumed = (CuriousSampler(SIZE, sources, seed=seed) for seed in (0, 1))
    batches = training(sampler, **options)
    list(islice(batches, stop))
    resumed.load_state_dict(stored(sampler))
    assert list(islice(training(resumed, stop, **options), 45)) == list(islice(batches, 45))


def test_the_first_format_opens():
    sampler = CuriousSampler(SIZE, SOURCES)
    path = Path(__file__).parents[1] / "samples/sampler-v1.pt"
    sampler.load_state_dict(torch.load(path, weights_only=True))
    assert sampler.shares()["junk"] < 0.1


def rank_of_two(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    sampler = CuriousSampler(SIZE, SOURCES)
    seen = list(islice(training(sampler), 60))
    torch.save([seen, sampler.state_dict(), sampler.shares()], folder / str(rank))
    dist.destroy_process_group()


def test_ranks_split_one_plan_and_hold_one_state(tmp_path):
    torch.multiprocessing.start_processes(rank_of_two, (tmp_path,), 2, start_method="fork")
    (one, state, shares), (two, other, _) = (torch.load(tmp_path / name) for name in "01")
    assert len(set(np.concatenate(one[:4] + two[:4]))) == 256
    assert state["plan"].equal(other["plan"]) and state["losses"].equal(other["losses"])
    assert shares["junk"] < 0.05


def test_mistakes_are_named_and_change_nothing():
    sampler = CuriousSampler(SIZE)
    next(iter(sampler))
    with pytest.raises(AgogError, match="one loss for each"):
        sampler.update(torch.tensor(1.0))
    with pytest.raises(AgogError, match="more losses"):
        sampler.update([1.0, 2.0])
    with pytest.raises(AgogError, match="other sources"):
        sampler.load_state_dict(CuriousSampler(SIZE, SOURCES).state_dict())
    with pytest.raises(AgogError, match="one for each of 600"):
        CuriousSampler(SIZE, ["a", "b"])
    assert sampler.scored == 0
    with pytest.warns(match="update"):
        list(sampler)


def test_losses_that_overflowed_are_left_out():
    sampler = CuriousSampler(8)
    for _ in range(5):
        sampler.update(
            [np.inf if index == 3 else np.nan if index == 4 else 1.0 for index in sampler]
        )
    assert sum(sampler.shares().values()) == pytest.approx(1)


def test_it_nears_an_oracle_on_mislabelled_digits():
    results = experiments.reproduce("sampler").results
    judged = [r for r in results if "oracle" in r.name or "choosing by loss" in r.name]
    assert len(judged) == 4 and [r for r in judged if not r.passed] == []
