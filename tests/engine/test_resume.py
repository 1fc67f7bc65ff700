import json
import signal
import subprocess
import sys
import time

import pytest
from safetensors.torch import load_file
from scenes import QUICK, TINY, CancelAtHalf, make_dataset, run

from engine.errors import Cancelled, Refusal
from engine.training import run as run_module

START = ("train", "--model", "gib-rss", "--from", TINY, *QUICK)


def scored_steps(out):
    return [json.loads(line)["step"] for line in (out / "metrics.jsonl").read_text().splitlines()]


@pytest.fixture
def arguments(tmp_path):
    return (*START, "--data", make_dataset(tmp_path / "data", bands=4), "--out", tmp_path / "run", "--steps", 2)


def test_a_killed_run_goes_on(arguments, tmp_path):
    command = [sys.executable, "-m", "engine.train", *map(str, arguments[1:]), "--steps=20"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (tmp_path / "run/checkpoint.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    done = run("train", "--out", tmp_path / "run", "--resume").done
    assert done[0] >= 3 / 20 and done[-1] == 1


def test_what_would_change_the_model_is_refused_and_harms_nothing(arguments, tmp_path):
    with pytest.raises(Cancelled):
        run(*arguments, log=CancelAtHalf())
    changes = [("--extra-bands", 4), ("--pixel-size", 2), ("--set", "heads=2"), ("--from", "scratch")]
    for change in [*changes, ("--model", "hns-gnn"), ("--data", make_dataset(tmp_path / "other"))]:
        with pytest.raises(Refusal, match=f"{change[0]} cannot change"):
            run("train", "--out", tmp_path / "run", "--resume", *change)
    moved = (tmp_path / "data").rename(tmp_path / "other" / "data")
    assert run(
        *START, "--data", moved, "--out", tmp_path / "run", "--resume", "--set", "dice=0", "--shares", 2
    ).done == [1]
    assert run("train", "--out", tmp_path / "run", "--resume").done == []
    with pytest.raises(Refusal, match="has finished"):
        run("train", "--out", tmp_path / "run", "--resume", "--steps", 9)


def test_a_stop_during_the_last_scoring_does_not_lose_the_end(arguments, tmp_path, monkeypatch):
    def interrupted_the_second_time(*given):
        if (tmp_path / "run/metrics.jsonl").exists():
            raise KeyboardInterrupt
        return validate(*given)

    validate = run_module.validate
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run_module, "validate", interrupted_the_second_time)
        patch.setattr(run_module, "SAVING_SECONDS", 0)
        run(*arguments)
    run(*arguments, "--resume")
    assert scored_steps(tmp_path / "run")[-1] >= 2


@pytest.mark.parametrize("option", [("--model", "hns-gnn"), ("--zoom", 2)])
def test_a_preset_refuses_what_it_cannot_use(option, tmp_path):
    with pytest.raises(Refusal, match=f"Leave out .*{option[0]}"):
        run("train", "--preset", "loveda", "--data", tmp_path, "--out", tmp_path / "run", *option)


def test_a_new_run_can_start_from_anothers_last_weights(arguments, tmp_path):
    run(*arguments)
    checkpoint = tmp_path / "run/checkpoint.safetensors"
    run(*arguments, "--from", checkpoint, "--out", tmp_path / "next", "--keep-statistics")
    name = "encoder.stem.bn.running_mean"
    assert load_file(tmp_path / "next/model.safetensors")[name].equal(load_file(checkpoint)[f"average/{name}"])


def test_the_mean_of_the_last_and_the_best_weights_is_kept_if_it_is_better(arguments, tmp_path, monkeypatch):
    def scripted(model, *_):
        seen.append(model.network.state_dict()["head.conv.bias"].clone())
        return model.card, [0.5, 0.4, 0.6][len(seen) - 1]

    seen = []
    monkeypatch.setattr(run_module, "validate", scripted)
    monkeypatch.setattr(run_module, "STEPS_TO_BLEND", 2)
    run(*arguments)
    assert not seen[0].equal(seen[1])
    assert load_file(tmp_path / "run/model.safetensors")["head.conv.bias"].equal((seen[0] + seen[1]) / 2)
