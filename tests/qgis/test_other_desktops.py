"""The set-up's decisions, with the answers that other systems and graphics cards would give."""

import os
from pathlib import Path, PureWindowsPath

import pytest
from qgis.core import QgsProcessingException
from running import Feedback, run, serving


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script on an otherwise empty path."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def add(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH={os.defpath}\n{script}\n")
        (tmp_path / name).chmod(0o700)

    return add


@pytest.fixture
def windows(tmp_path, monkeypatch):
    from landgraph.plugin.install import windows

    monkeypatch.setattr(windows, "is_here", lambda: True)
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "Local"))
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    (tmp_path / "System32").mkdir()
    for name in windows.VISUAL_CPP_FILES:
        (tmp_path / "System32" / name).touch()
    return windows


CARDS = {
    "Intel graphics alone": (None, "cpu"),
    "GTX 1060, new driver": ("6.1, 581.29", "cu126"),
    "Titan V": ("7.0, 580.65.06", "cu126"),
    "GTX 1650": ("7.5, 581.29", "cu130"),
    "RTX 4070, older driver": ("8.9, 552.22", "cu126"),
    "RTX 5080": ("12.0, 591.44", "cu130"),
    "RTX 5080, first driver": ("12.0, 572.16", "cu128"),
    "RTX 3090 beside a GTX 1080": ("8.6, 581.29\n6.1, 581.29", "cu126"),
    "GTX 780": ("3.5, 470.256.02", "cpu"),
    "RTX 3060, driver too old": ("8.6, 516.94", "cpu"),
    "driver not loaded": ("NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver.", "cpu"),
}


@pytest.mark.parametrize("card", CARDS)
def test_the_build_of_torch_suits_the_card(card, program):
    from landgraph.plugin.install import torch_builds

    (answer, build), feedback = CARDS[card], Feedback()
    if answer:
        program("nvidia-smi", f"echo '{answer}'")
    assert torch_builds.choose(True, feedback) == build and torch_builds.choose(False, feedback) == "cpu"
    assert len(feedback.lines) == (answer is not None and build == "cpu")


def test_a_windows_without_visual_cpp_is_told_before_any_download(windows, program, tmp_path):
    program("uv", "echo uv 0.11.12")
    (tmp_path / "System32/msvcp140.dll").unlink()
    with pytest.raises(QgsProcessingException, match=r"Visual C\+\+.*vc_redist"):
        run("setup")


def test_a_link_that_onedrive_forbids_does_not_stop_the_set_up(windows, program, tmp_path):
    from landgraph.plugin.install.environment import environments_folder

    python = environments_folder() / "python/cpython-3.12.13-windows-x86_64-none/python.exe"
    program(
        "uv",
        f"""echo "$@" >> '{tmp_path}/calls'
        case "$*" in
          --version) echo uv 0.11.12;;
          *"python install"*) mkdir -p '{python.parent}'; touch '{python}'
            echo 'error: Failed to create Python minor version link directory (os error 448)' >&2; exit 2;;
          *"pip install"*) echo 'got as far as the libraries' >&2; exit 2;;
        esac""",
    )
    with pytest.raises(QgsProcessingException, match="as far as the libraries"):
        run("setup")
    *_, venv, libraries = (tmp_path / "calls").read_text().splitlines()
    assert f"--python {python} {tmp_path / 'Local'}" in venv and "--torch-backend cpu" in libraries


def test_torchs_deepest_file_fits_windows_limit(windows, tmp_path):
    from landgraph.plugin.install.environment import environments_folder

    local = PureWindowsPath("C:/Users", "n" * 20, "AppData/Local")  # the longest name that an account may have
    libraries = local / environments_folder().relative_to(tmp_path / "Local") / "env-12345/Lib/site-packages"
    record = next(Path(os.environ["LANDGRAPH_PYTHON"]).parents[1].glob("lib/*/site-packages/torch-[0-9]*/RECORD"))
    names = [line.partition(",")[0] for line in record.read_text().splitlines()]
    # Only uv, which has no such limit, and the clean-up touch the licences.
    assert max(len(str(libraries / name)) for name in names if "/licenses/" not in name) < 220
    assert windows.extended(libraries) == f"\\\\?\\{libraries}"
    assert windows.extended(PureWindowsPath("//server/share/env")) == "\\\\?\\UNC\\server\\share\\env"


@pytest.mark.parametrize(("version", "used"), [("0.5.9", False), ("0.11.2 (abc 2026-03-01)", True)])
def test_an_old_uv_on_the_path_is_passed_over(version, used, program, tmp_path, monkeypatch):
    from landgraph.plugin.install import uv

    program("uv", f"echo 'uv {version}'")
    monkeypatch.setattr(uv, "VERSION", "not-yet-downloaded")
    with serving(lambda path: None) as host:
        monkeypatch.setattr(uv, "RELEASES", f"http://{host}")
        if used:
            assert uv.locate(None, Feedback()) == str(tmp_path / "uv")
        else:
            with pytest.raises(QgsProcessingException, match="Cannot download uv"):
                uv.locate(None, Feedback())
