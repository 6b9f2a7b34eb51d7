import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from recorded import ragged_steps, write, writer
from toys import random_steps, random_walk

from agog import Curiosity, History
from agog.envs.task import Task
from agog.report import curves, scenes, write_report
from agog.report.reading import Run, group
from agog.spaces import Layout
from agog.training.config import Limits, RunConfig
from agog.training.run import train

MARKUP = "<img src=x onerror=alert(1)>'\"&amp;$x^$"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two seeds with a bonus and one without, and a history whose names hold markup."""
    folder = tmp_path_factory.mktemp("runs")
    task, small = Task("MiniGrid-DoorKey-5x5-v0", noise="static"), {"epochs": 1, "width": 16}
    for reward, seed in (("wonder", 0), ("wonder", 1), ("none", 0)):
        config = RunConfig(task, Limits(steps=13_000), reward, seed=seed, overrides=small)
        train(config, folder / f"{reward}{seed}")
    space = spaces.Dict({MARKUP: spaces.Discrete(9)}), spaces.Discrete(2)
    engine = Curiosity(*space, 3, reward="first-visit", learn_every=30, history=folder / MARKUP)
    engine.observe(random_steps(*space, time=50))
    engine.history.close()
    return [folder / name for name in ("wonder0", "wonder1", "none0", MARKUP)]


def test_the_page_works_in_a_browser(runs, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs Chromium")
    write_report(runs, tmp_path / "report.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        errors, requests = [], []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.clock.install()
        page.goto(url := (tmp_path / "report.html").as_uri())

        charts = page.locator("#progress .chart svg").all()
        assert len(charts) == 4 and all(chart.bounding_box()["height"] > 200 for chart in charts)
        assert "wonder (2 seeds)" in charts[0].text_content()
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert MARKUP in page.inner_text("#progress") and not page.locator("[onerror]").count()
        assert any(MARKUP in text for text in page.locator(".replay .values").all_inner_texts())

        replay = page.locator(".replay").first
        slider, screen = replay.locator("input"), replay.locator(".screen")
        start = screen.screenshot()
        replay.locator(".forward").click()
        assert slider.input_value() == "1" and "bonus" in replay.locator("output").inner_text()
        replay.locator(".back").click()
        assert slider.input_value() == "0"
        replay.locator(".play").click()
        page.clock.run_for(60_000)
        assert slider.input_value() == slider.get_attribute("max") and screen.screenshot() != start
        slider.fill("2")
        assert replay.locator(".cursor").get_attribute("transform") == "translate(2)"

        page.set_viewport_size({"width": 360, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not errors and [each for each in requests if not each.startswith("data:")] == [url]


def test_seeds_share_a_band(runs):
    groups = group([Run(path) for path in runs[:3]])
    assert {name: len(members) for name, members in groups.items()} == {"wonder": 2, "none": 1}
    band = curves.band("a", [(np.arange(2), np.array([0, top])) for top in (1, 2, 9)], 0)
    assert (band.low[-1], band.y[-1], band.high[-1]) == (1, 2, 9)


def test_moments_noise_and_visits_are_the_real_ones(runs):
    run = Run(runs[0])
    late = np.concatenate([chunk.notes().read("bonus") for chunk in run.history.chunks[-2:]])
    best, boring = scenes.moments(run, run.history)[-2:]
    assert best["cards"][0]["bonus"] == late.max() and boring["cards"][0]["bonus"] == late.min()
    noisy = {part["name"]: part["noisy"] / part["size"] for part in scenes.noise(*run.noise_mask())}
    assert noisy["noise"] > 0.9 and noisy["image"] < 0.2
    visits = scenes.visits(run.history)
    assert visits["low"].tolist() == [1, 1] and visits["high"].max() == 3


def test_noise_is_named_in_lists_and_mapped_in_images():
    space = spaces.Dict(a=spaces.Box(0, 255, (16, 16), np.uint8), b=spaces.Box(-1, 1, (9,)))
    kept = np.ones(9 + 256, bool)
    kept[[2, 3, 4, 7, 20]] = False
    listed, image = scenes.noise(Layout.of_observations(space), kept)
    assert listed["which"] == "2–4, 7" and image["noisy"] == 1 and "map" in image


def test_another_trainer_gets_a_report(cli, tmp_path):
    envs = gym.make_vec("FrozenLake-v1", 4, "sync")
    layouts = envs.single_observation_space, envs.single_action_space
    engine = Curiosity(*layouts, 4, reward="first-visit", weight=5, history="lake")
    for block in random_walk(envs, time=1100, blocks=3):
        engine.observe(block)
    status, out, _ = cli("report", "lake", "--json")  # while it is still being written
    (found,) = json.loads(out)["runs"]
    assert status == 0 and not found["missing"] and found["diagnosis"] == engine.diagnosis != {}
    page = (tmp_path / "report.html").read_text()
    assert "Return by seconds" in page and "rows of 4 cells" in page and "best paid" in page


def test_every_kind_of_part_is_shown(tmp_path):
    write(writer(tmp_path), [ragged_steps()]).close()
    assert write_report([tmp_path], tmp_path / "a.html")["runs"][0]["missing"] == []
    replay = scenes.replay(History(tmp_path))
    assert (
        replay["sheet"]["width"] > 2 * replay["sheet"]["height"] and "speed" in replay["words"][0]
    )


def test_broken_runs_give_what_is_left(cli, runs, tmp_path):
    (tmp_path / "empty").mkdir()
    run = shutil.copytree(runs[0], tmp_path / "broken")
    (run / "run.json").write_text("{")
    with (run / "metrics.jsonl").open("a") as file:
        file.write('[]\n{"steps": 14000, "succ')
    last = History(run).chunks[-1]
    data = bytearray(last.segment.path.read_bytes())
    data[-50] ^= 1
    last.segment.path.write_bytes(data)
    status, out, _ = cli("report", "empty", "broken", "--json")
    empty, broken = (" ".join(found["missing"]) for found in json.loads(out)["runs"])
    assert status == 0 and "holds no history" in empty and "no curves" in empty
    assert "run.json is damaged" in broken and "steps is damaged" in broken
    page = (tmp_path / "report.html").read_text()
    assert "Early: best paid" in page and "Success by steps" in page and "is damaged" in page
    assert "is not a folder" in cli("report", "nowhere")[2]
    assert "must end in .html" in cli("report", "broken", "--out", "broken/run.json")[2]


def test_eval_films_the_agent(cli, runs):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    for name in ("a.gif", "a.mp4"):
        assert cli("eval", runs[0], "--episodes", 1, "--video", name)[0] == 0
    with Image.open("a.gif") as gif:
        assert 3 < gif.n_frames <= ffmpeg.count_frames_and_secs("a.mp4")[0]
    assert "must end in .gif" in cli("eval", runs[0], "--video", "a.avi")[2]
    cli("train", "toys:Cue-v0", "--steps", 1, "--reward", "none", "--out", "cue")
    assert "nothing to film" in cli("eval", "cue", "--episodes", 1, "--video", "b.gif")[2]
