"""`agog.train` and `agog.evaluate`, as a user's script calls them."""

import json
import signal
import sys
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import Cue, Lock, same

import agog
from agog.checkpoint.run_folder import RunFolder
from agog.cli.commands.train import command
from agog.training.options import OPTIONS

QUICK = {"reward": "none", "num_envs": 4, "rollout": 16, "steps": 200}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def short_lock(digits=1):
    return gym.wrappers.TimeLimit(Lock(digits), 5)


class Net(torch.nn.Module):
    width = 3

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.table = torch.nn.Embedding(int(observation_space.n), self.width)

    def forward(self, obs):
        return self.table(obs)[:, :2], self.table(obs)[:, 2]


class WiderNet(Net):
    width = 4


class Bandit(agog.Agent):
    @dataclass(frozen=True)
    class Settings(agog.Agent.Settings):
        rate: float = 1.0

    def __init__(self, setup):
        super().__init__(setup)
        self.values, self.drawn = np.zeros(3), torch.rand(1)

    def act(self, obs, action_mask, rng, explore):
        return rng.integers(3, size=len(obs)) if explore else [self.values.argmax()] * len(obs)

    def learn(self, steps, bonus):
        np.add.at(self.values, steps.action.categories[:, 0], self.settings.rate * steps.reward)
        return {"best": torch.tensor(self.values.max())}


class Constant(agog.Reward):
    def score(self, steps, memory):
        return np.ones(steps.valid.shape)


def stored(run):
    return RunFolder(run).read_settings()


def test_the_function_and_the_command_give_the_same_run(cli):
    run = agog.train("toys:Cue-v0", steps=5e3, seed=np.int64(3), learning_rate=np.float64(1e-3))
    flags = "--steps", 5000, "--seed", 3, "--set", "learning_rate=1e-3", "--json"
    summary = json.loads(cli("train", "toys:Cue-v0", *flags)[1])
    assert json.loads(json.dumps(run.summary)).keys() == summary.keys()
    assert same(RunFolder(run.path).load()["agent"], RunFolder(summary["run"]).load()["agent"])
    printed = json.loads(cli("eval", summary["run"], "--episodes", 20, "--json")[1])
    for policy in (run, run.path, run.policy, agog.load_policy(run)):
        assert agog.evaluate(policy, episodes=20) == printed


def test_every_flag_is_a_keyword():
    flags = signature(command).parameters.keys() - {"overrides", "as_json", "config"}
    assert flags == OPTIONS.keys() - {"set", "json"}


def test_the_callers_process_is_left_as_it_was(capfd):
    def process():
        handlers = [signal.getsignal(number) for number in signal.Signals]
        return handlers, torch.get_num_threads(), torch.get_rng_state().tolist(), sys.stdout

    torch.set_num_threads(3)
    try:
        before = process()
        with torch.no_grad():
            agog.evaluate(agog.train(Cue, **QUICK), episodes=2)
        agog.evaluate(agog.train(short_lock, agent=Bandit, **QUICK).policy, episodes=2)
        assert process() == before and capfd.readouterr().out == ""
    finally:
        torch.set_num_threads(1)


def test_a_callback_sees_each_row_and_can_stop_the_run():
    rows = []

    def callback(row):
        rows.append(dict(row))
        row.clear()
        return [None, 0, True, np.False_][len(rows) - 1]

    run = agog.train(Cue, callback=callback, **QUICK | {"steps": 1e6})
    assert rows == RunFolder(run).read_metrics() and len(rows) == 4
    assert rows[-1]["steps"] == run.summary["steps"] == RunFolder(run).load()["steps"]
    assert not run.summary["interrupted"]


@pytest.mark.parametrize("error", [KeyError, agog.AgogError, SystemExit])
def test_an_exception_in_a_callback_saves_the_run_and_comes_through(error):
    def callback(row):
        if row["steps"] > 100:
            raise error(row["steps"])

    with pytest.raises(error) as raised:
        agog.train(Cue, callback=callback, out="a", **QUICK | {"steps": 1e6})
    assert raised.value.args == (RunFolder("a").load()["steps"],) == (len(agog.History("a")),)
    assert agog.train(Cue, resume="a", steps=400).summary["steps"] >= 400


def test_ctrl_c_saves_the_run_and_stops_the_script():
    def press(row):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match="saved in a"):
        agog.train(Cue, callback=press, out="a", **QUICK | {"steps": 1e6})
    assert RunFolder("a").load()["steps"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 5}, "Did you mean: steps"),
        ({"calback": print}, "Did you mean: callback"),
        ({"learning_rat": 1}, "Did you mean: learning_rate"),
        ({"set": {"seed": 1}}, "unknown setting 'seed'"),
        ({"steps": 1.5}, "not a whole number"),
        ({"history": "no"}, "history must be true or false"),
        ({"callback": 3}, "callback must be a function"),
        ({"weight": abs}, "cannot hold the setting weight"),
        ({"network": dict}, "subclass of torch.nn.Module"),
        ({"network": "Net"}, "a class or module:Class"),
        ({"network": Net, "agent": "q-learning"}, "takes no network"),
        ({"agent": type("Idle", (agog.Agent,), {})}, "needs a method act or policy"),
        ({"agent": type("Bare", (Bandit,), {"Settings": int})}, "a field num_envs"),
        ({"config": "none.toml"}, "cannot use the config none.toml"),
    ],
)
def test_a_mistake_is_named_before_a_folder_is_made(options, message):
    with pytest.raises(agog.AgogError, match=message):
        agog.train(Cue, **{"steps": 1, **options})
    assert not list(Path().iterdir())


CONFIG = """\ufeffenv = "toys:Lock-v0"
steps = "1k"
until-success = 0.9
reward = "rnd"
json = true
num-envs = 4
rollout = 8
[env-kwargs]
digits = 2
[set]
epochs = 1
clip = 0.1
noise_filter = true
""".replace("\n", "\r\n")


def test_flags_override_a_config(cli):
    Path("run.toml").write_bytes(CONFIG.encode())
    flags = "--set", "rollout=16", "--set", "epochs=2", "--until-return", 5, "--out", "a"
    assert json.loads(cli("train", "--config", "run.toml", *flags)[1])["missed"]
    settings = stored("a")
    assert settings["task"]["env_kwargs"] == {"digits": 2} and settings["reward"] == "rnd"
    assert [*settings["limits"].values()] == [1000, None, None, 5]
    wanted = {"num_envs": 4, "rollout": 16, "epochs": 2, "clip": 0.1, "noise_filter": True}
    assert settings["overrides"].items() >= wanted.items()
    again = {"config": "run.toml", "resume": "a", "rollout": 16, "steps": 1100}
    with pytest.raises(agog.AgogError, match=r"leave out: epochs$"):
        agog.train(**again)
    assert agog.train(**again, epochs=2).summary["steps"] > 1000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz = 5", "Did you mean: steps"),
        ("[ppo]\nlearning-rate = 1", "Did you mean: learning_rate"),
        ("out = 3", "run.toml: out must be a path"),
        ("steps = ", "run.toml: Invalid value"),
    ],
)
def test_a_bad_config_leaves_nothing(cli, text, message):
    Path("run.toml").write_text(text)
    status, _, said = cli("train", "toys:Cue-v0", "--config", "run.toml")
    assert status == 2 and message in said and not Path("runs").exists()


def test_a_factorys_run_needs_it_again(cli):
    run = agog.train(short_lock, env_kwargs={"digits": 2}, out="a", **QUICK)
    for without in (partial(agog.train, resume="a"), partial(agog.evaluate, "a")):
        with pytest.raises(agog.AgogError, match=r"short_lock.*Give it again"):
            without()
    assert agog.evaluate("a", short_lock, 9) == agog.evaluate(run, episodes=9)
    assert agog.train(short_lock, resume="a", steps=300).summary["steps"] >= 300
    assert agog.train(resume=run, steps=400).summary["steps"] >= 400
    assert "Give it again" in cli("eval", "a")[2] and cli("report", "a")[0] == 0
    assert cli("eval", "a", "--env", "toys:Lock-v0", "--env-kwargs", '{"digits": 2}')[0] == 0


def test_an_object_among_the_envs_arguments_is_asked_for_again():
    kwargs = {"chatty": set()}
    agog.train("toys:Lock-v0", env_kwargs=kwargs, out="a", **QUICK)
    with pytest.raises(agog.AgogError, match="held an object as 'chatty'"):
        agog.evaluate("a", "toys:Lock-v0")
    with pytest.raises(agog.AgogError, match="as 'chatty': give the env and its env_kwargs"):
        agog.evaluate("a")
    agog.train("toys:Lock-v0", env_kwargs={"digits": np.int64(2)}, out="swept", **QUICK)
    assert agog.evaluate("swept", episodes=1)
    agog.train("toys:Lock-v0", env_kwargs=kwargs, resume="a", steps=300)


def test_a_vector_env_sets_the_number_of_envs():
    def envs(count):
        return gym.vector.SyncVectorEnv([Cue] * count)

    with pytest.raises(agog.AgogError, match="fixes num_envs at 3"):
        agog.train(envs(3), **QUICK)
    run = agog.train(envs(4), **QUICK)
    assert agog.evaluate(run, envs(20), 5)["episodes"] == 5
    assert stored(agog.train(envs(2), resume=run.path, steps=300))["overrides"]["num_envs"] == 2


def test_a_factory_without_arguments_is_filmed(cli, monkeypatch):
    Path("lakes.py").write_text("import gymnasium\nmake = lambda: gymnasium.make('Lamp-v0')")
    monkeypatch.syspath_prepend(".")

    class Lamp(Cue):
        metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

        def render(self):
            return np.zeros((8, 8, 3), np.uint8)

    monkeypatch.setitem(gym.registry, "Lamp-v0", gym.envs.registration.EnvSpec("Lamp-v0", Lamp))
    agog.train("lakes:make", out="a", **QUICK)
    assert cli("eval", "a", "--episodes", 1, "--video", "a.gif")[0] == 0 and Path("a.gif").exists()


def test_an_own_agent_is_saved_seeded_and_given_again():
    run, again = (agog.train(short_lock, agent=Bandit, rate=2.0, **QUICK) for _ in range(2))
    assert same(*(RunFolder(each).load()["agent"] for each in (run, again)))
    assert RunFolder(run).read_metrics()[-1]["best"] > 50
    with pytest.raises(agog.AgogError, match=r"own agent, Bandit.*agent="):
        agog.load_policy(run)
    assert agog.load_policy(run, agent=Bandit)(0) == Lock(1).code[0] != 0


def test_only_eval_and_resume_import_a_named_class(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])
    agog.train("toys:Cue-v0", network="mine:Net", out="named", **QUICK)
    agog.train("toys:Cue-v0", network=Net, out="given", **QUICK | {"reward": Constant})
    with pytest.raises(agog.AgogError, match="own network, mine:Net"):
        agog.load_policy("named")
    with pytest.raises(agog.AgogError, match="network WiderNet does not fit"):
        agog.load_policy("named", network=WiderNet)
    assert cli("eval", "named")[0] == cli("train", "--resume", "named", "--steps", 300)[0] == 0
    assert "--network module:Class" in cli("eval", "given")[2]
    assert cli("eval", "given", "--network", "mine:Net")[0] == 0
    resume = "train", "--resume", "given", "--steps", 300, "--network", "mine:Net"
    assert "own reward, Constant" in cli(*resume)[2]
    assert cli(*resume, "--reward", "mine:Constant")[0] == 0
    assert "leave out: agent" in cli(*resume, "--agent", "planner")[2]


def test_a_policy_remembers_its_rule_and_a_function_needs_an_env():
    run = agog.train("toys:Cue-v0", success=0, **QUICK)
    assert agog.evaluate(agog.load_policy(run), Cue, 4)["success_rule"] == "return >= 0"

    class Recalls:
        def reset(self):
            self.seen = []

        def __call__(self, obs):
            self.seen.append(obs)
            assert len(self.seen) <= 4
            return self.seen[0] - 1

    assert agog.evaluate(Recalls(), Cue, 20)["success"] == 1
    envs = gym.vector.SyncVectorEnv([Cue] * 3)
    assert 0.2 < agog.evaluate(lambda obs: 0, envs, 60)["return"] < 0.8
    with pytest.raises(agog.AgogError, match="give the env"):
        agog.evaluate(lambda obs: 0)
    with pytest.raises(agog.AgogError, match="the policy's action"):
        agog.evaluate(lambda obs: 7, Cue)


class Telling(Cue):
    def reset(self, **options):
        return super().reset(**options)[0], {"age": 1000}

    def step(self, action):
        *rest, _ = super().step(action)
        mixed = [np.nan, "text", 10**400, np.float16(2)][self.age - 1]
        odd = {3: 1, "\ud800": 1, "none": None, "inf": np.inf, "array": np.ones(3), "dict": {}}
        fresh = {f"key{self.np_random.integers(10**9)}": 1} if self.age == 4 else {}
        return *rest, {"age": self.age, "flag": self.age == 4, "mixed": mixed, **odd, **fresh}


def test_numeric_info_is_logged_and_nothing_else_matters():
    rows = RunFolder(agog.train(Telling, **QUICK | {"rollout": 20, "steps": 600})).read_metrics()
    means = {key[5:]: rows[0][key] for key in rows[0] if key.startswith("info/")}
    named = {key: value for key, value in means.items() if not key.startswith("key")}
    assert named == {"age": 2.5, "flag": 0.25, "mixed": 2}
    assert 20 < len({key for row in rows for key in row if key.startswith("info/")}) <= 32


@pytest.mark.parametrize(
    ("env", "before", "after"),
    [
        ("ALE/Pong-v5", {"max_episode_steps": 402}, {"max_episode_steps": 101}),
        ("ALE/Pong-v5", {"max_episode_steps": 8, "obs_type": "ram"}, None),
        ("ale_py:Pong-v4", {"max_episode_steps": 8}, {"max_episode_steps": 8, "obs_type": "rgb"}),
        ("Taxi-v3", {"max_episode_steps": 8}, None),
    ],
)
def test_the_settings_of_version_1_keep_their_meaning(env, before, after):
    settings = {
        "task": {"env": env, "env_kwargs": before, "noise": None, "keys": None},
        "limits": {"steps": 1, "minutes": None, "until_success": None},
        **{"reward": "wonder", "agent": "ppo", "seed": 0, "threads": 1, "backend": "gymnasium"},
        **{"device": "cpu", "history": True, "tensorboard": False, "success": None},
        "overrides": {},
    }
    Path("run.json").write_text(json.dumps({"version": 1, "settings": settings}))
    now = stored(".")
    assert now["task"]["env_kwargs"] == (after or before) and not now["action_masks"]
    RunFolder(".").write_settings(now)
    assert stored(".") == now


def test_the_same_call_with_resume_goes_on():
    call = partial(agog.train, "toys:Aim-v0", sparse=True, success="info:is_success", out="a")
    call = partial(call, bonus_keys=("target",), seed=2, **QUICK)
    call()
    assert call(resume="a", steps=300).summary["steps"] >= 300
    assert RunFolder("a").load()["curiosity"]["options"]["bonus_keys"] == ["target"]
    with pytest.raises(agog.AgogError, match=r"leave out: seed$"):
        call(resume="a", seed=3)


class Table(torch.nn.Embedding):
    def __init__(self, observation_space):
        super().__init__(int(observation_space.n), 4)


def test_an_encoder_is_given_again_to_resume():
    run = agog.train("toys:Cue-v0", encoder=Table, **QUICK | {"reward": "wonder"})
    assert agog.evaluate(run.path, episodes=2)["episodes"] == 2
    with pytest.raises(agog.AgogError, match="own encoder, Table"):
        agog.train(resume=run.path, steps=300)
    assert agog.train(resume=run.path, steps=300, encoder=Table).summary["steps"] >= 300


class Twin(gym.Env):
    """Every episode is won, in three steps."""

    action_space = observation_space = gym.spaces.Discrete(2)

    def __init__(self, flag="is_success", wage=0):
        self.flag, self.wage = flag, wage

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return 0, {}

    def step(self, action):
        self.age += 1
        won = self.age == 3
        return 0, float(won or self.wage), won, False, {self.flag: won}


def test_another_env_is_judged_by_its_own_flag_and_rewards():
    def success(run, episodes, **kwargs):
        return agog.evaluate(run, episodes=episodes, env_kwargs=kwargs)["success"]

    flagged = agog.train(Twin, **QUICK)
    assert success(flagged, 4, flag="success") == success(flagged, 4, flag="other") == 1
    sparse = agog.train(Twin, env_kwargs={"flag": "other"}, **QUICK)
    assert success(sparse, 40, flag="other", wage=1) is None
    dense = agog.train(Twin, env_kwargs={"flag": "other", "wage": 1}, **QUICK)
    assert success(dense, 40, flag="other") == 1
    assert success(dense, 2, flag="other", wage=2) is None


def test_evaluation_keeps_the_runs_workers():
    Path("solo.py").write_text(
        "import toys\n"
        "class Solo(toys.Cue):\n"
        "    opened = False\n"
        "    def __init__(self):\n"
        "        assert not Solo.opened, 'one for each process'\n"
        "        Solo.opened = True\n"
        "        super().__init__()\n"
        "    def close(self):\n"
        "        Solo.opened = False\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        run = agog.train("solo:Solo", workers=2, **QUICK | {"num_envs": 2})
        assert agog.evaluate(run.path, episodes=4) and agog.evaluate(run.path, Cue(), 2)
    assert agog.train(Cue(), resume=run.path, steps=300).summary["steps"] >= 300


def test_a_resume_says_why_it_took_no_step_and_keeps_no_refused_rule(caplog):
    agog.train(Twin, out="a", **QUICK)
    assert agog.train(Twin, resume="a", until_success=0.9, steps=1e6).summary["solved"]
    assert "met its goal" in caplog.text and "larger --steps" not in caplog.text
    with pytest.raises(agog.AgogError, match=r"never held 'nope'\nThe run is saved"):
        agog.train(Twin, resume="a", success="info:nope", steps=400)
    assert agog.evaluate("a", Twin, 2)["success"] == 1


def test_an_own_agents_figures_are_checked_and_hide_none_of_the_runs():
    def telling(figures):
        return type("Teller", (Bandit,), {"learn": lambda *_: figures})

    run = agog.train(short_lock, agent=telling({"steps": 1, "return": np.array([99])}), **QUICK)
    row = RunFolder(run).read_metrics()[-1]
    assert row["steps"] >= 200 and row["return"] <= 1 and row["agent/return"] == 99
    for figures in (0.5, torch.ones(2), {"loss": np.ones(2)}, {"loss": object()}):
        with pytest.raises(agog.AgogError, match="agent's figure"):
            agog.train(short_lock, agent=telling(figures), **QUICK)


def test_an_own_agent_that_cannot_act_leaves_no_folder():
    wrong = type("Wrong", (Bandit,), {"act": lambda *_: [9] * 4})
    with pytest.raises(agog.AgogError, match="the agent's action") as raised:
        agog.train(short_lock, agent=wrong, out="a", **QUICK)
    assert not Path("a").exists() and "--resume" not in str(raised.value)


def test_an_own_agent_is_told_of_a_table_that_is_not_saved(caplog):
    class Counter(Bandit):
        def __init__(self, setup):
            super().__init__(setup)
            self.table = {}

        def learn(self, steps, bonus):
            self.table[1, 2] = 3

    listed = type("Listed", (Counter,), {"saved": ("values", "drawn", "table")})
    run = agog.train(short_lock, agent=listed, **QUICK)
    assert run.policy.agent.table == {(1, 2): 3} and not caplog.text
    agog.train(short_lock, agent=Counter, **QUICK)
    assert caplog.text.count(f"saved = {listed.saved}") == 1
