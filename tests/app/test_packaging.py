"""The wheel, and what a first run from it needs."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = "app", "reid", "storage", "tracker"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def run(unpacked, tmp_path):
    """Run the wheel's command as a new user, outside the checkout."""

    def run(*arguments, first_on_path=""):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("CROSSCAM_", "XDG_"))}
        path = os.pathsep.join(map(str, filter(None, [first_on_path, unpacked])))
        return subprocess.run(
            [sys.executable, "-P", "-c", "from app.cli.main import main; main()", *arguments],
            env=kept | {"HOME": str(tmp_path), "PYTHONPATH": path},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    return run


def files_in(root):
    paths = (path for package in PACKAGES for path in (root / package).rglob("*"))
    kept = (p for p in paths if p.is_file() and not {"__pycache__", ".DS_Store"} & {*p.parts})
    return {path.relative_to(root).as_posix() for path in kept}


def test_the_wheel_holds_every_file_of_the_packages_and_the_settings(unpacked):
    assert files_in(unpacked) == files_in(ROOT) | {"app/default_config.toml"}
    assert {p.name for p in unpacked.iterdir() if p.suffix != ".dist-info"} == {*PACKAGES}


def test_init_writes_settings_that_are_found_and_never_overwritten(run, tmp_path):
    written = Path(run("init").stdout.strip().removeprefix("Wrote ").removesuffix("."))
    assert written.is_relative_to(tmp_path)
    assert written.read_bytes() == (ROOT / "config.toml").read_bytes()
    assert written.stat().st_mode & 0o077 == 0
    written.write_text("colour = 1")
    again = run("init")
    assert (again.returncode, written.read_text()) == (1, "colour = 1")
    assert f"{written} already holds the settings" in again.stderr
    assert f"{written}: colour: No such setting" in run("doctor").stderr


def test_a_missing_system_library_is_named_with_its_package(run, tmp_path):
    cause = "libGL.so.1: cannot open shared object file: No such file or directory"
    (tmp_path / "cv2.py").write_text(f"raise ImportError({cause!r}, name='cv2')")
    done = run("doctor", first_on_path=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("OpenCV needs libGL.so.1, even without a display")
    assert "apt install libgl1" in done.stderr
