import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from app.services.site import Site
from app.settings import load_settings
from tests import cameras, media, postgres, s3

SHARED = Path(__file__).resolve().parents[2] / "shared"
STAND_IN_YOLO = SHARED / "models" / "yolo11n.pt"

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def environment(request, tmp_path_factory):
    """Keep tests off the user's settings and data. Models stay in pytest's cache between runs."""
    home = tmp_path_factory.mktemp("home")
    (home / "config.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CROSSCAM_")]:
            patch.delenv(name)
        patch.setenv("CROSSCAM_CONFIG", str(home / "config.toml"))
        patch.setenv("CROSSCAM_DATA_DIR", str(home / "data"))
        patch.setenv("CROSSCAM_CACHE_DIR", str(request.config.cache.mkdir("models")))
        allowed = json.dumps([str(tmp_path_factory.getbasetemp())])
        patch.setenv("CROSSCAM_ACCESS__IMPORT_FOLDERS", allowed)
        patch.setenv("CROSSCAM_TIME_ZONE", "Europe/Paris")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        if STAND_IN_YOLO.exists():
            patch.setenv("CROSSCAM_DETECTOR__MODEL", str(STAND_IN_YOLO))
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the footage and the stand-in YOLO in ../shared")
    return SHARED


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    is_wanted = "both_databases" in marks and "sqlite_only" not in marks
    if is_wanted and "database_url" in metafunc.fixturenames:
        metafunc.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.find_programs() and not os.environ.get("CI"):
        pytest.skip("needs PostgreSQL with pgvector on the PATH")
    with postgres.running() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    yield (url := postgres_server.new_database())
    postgres_server.drop(url)


@pytest.fixture
def database_url(request):
    """A new database on a test's PostgreSQL run, and otherwise None."""
    is_postgres = getattr(request, "param", None) == "postgresql"
    return request.getfixturevalue("postgres_url") if is_postgres else None


@pytest.fixture(scope="session")
def s3_server(environment, tmp_path_factory):
    if not s3.find_seaweedfs() and not os.environ.get("CI"):
        pytest.skip("needs SeaweedFS on the PATH")
    with closing(s3.Server(tmp_path_factory.mktemp("s3"))) as server:
        server.set_up()
        yield server


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """An empty prefix, with its server in the settings."""
    for name in ("endpoint", "access_key", "secret_key"):
        monkeypatch.setenv(f"CROSSCAM_S3__{name.upper()}", getattr(s3_server, name))
    return s3_server.new_url()


@pytest.fixture(params=["folder", "s3"])
def media_url(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3_url")
    (tmp_path / "share").mkdir()
    return str(tmp_path / "share")


@pytest.fixture
def machine(tmp_path, monkeypatch, database_url):
    """Make sites that each have their own data folder, and share the database and the media."""
    monkeypatch.setenv("CROSSCAM_DATABASE_URL", database_url or f"sqlite:///{tmp_path}/site.db")

    def make(name, media_url):
        own = {"data_dir": tmp_path / name, "media_url": media_url}
        return Site(load_settings().model_copy(update=own))

    return make


@pytest.fixture
def site(tmp_path, monkeypatch, database_url):
    if database_url:
        monkeypatch.setenv("CROSSCAM_DATABASE_URL", database_url)
    monkeypatch.setenv("CROSSCAM_DATA_DIR", str(tmp_path / "data"))
    return Site(load_settings())


@pytest.fixture(scope="session")
def models(environment):
    """A site whose loaded detector and encoder tests may share."""
    return Site(load_settings())


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    """Two cameras see the same two people, 2 s each with 3 s between, in opposite orders."""
    folder = tmp_path_factory.mktemp("footage")
    door = [*media.walk("pale", 2), *media.pause(3), *media.walk("dark", 2)]
    yard = [*media.walk("dark", 2, 220), *media.pause(3), *media.walk("pale", 2, 220)]
    media.write_video(folder / "door_20260131_140500.mp4", door)
    media.write_video(folder / "yard_20260131_141000.mp4", media.as_another_camera(yard))
    return folder


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in media.PEOPLE:
        Image.fromarray(media.person(name)).save(folder / f"{name}.jpg", quality=95)
    Image.fromarray(media.street_photo()).save(folder / "street.jpg", quality=95)
    return folder


@pytest.fixture(scope="session")
def crosscam():
    """Run the installed command. With `--json`, the result's `lines` are parsed."""

    def run(*arguments, status=0, **variables):
        done = subprocess.run(
            [Path(sys.executable).with_name("crosscam"), *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        if "--json" in arguments:
            done.lines = [json.loads(line) for line in done.stdout.splitlines()]
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium on the PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context(
            viewport={"width": 1400, "height": 1000}
        )
        context.set_default_timeout(60_000)
        yield context


@pytest.fixture(scope="module")
def rtsp_server(tmp_path_factory):
    """Make servers and what publishes to them. All are stopped afterwards."""
    if not cameras.find_mediamtx() and not os.environ.get("CI"):
        pytest.skip("needs MediaMTX on the PATH")
    made = []

    def make(**options):
        made.append(cameras.RtspServer(tmp_path_factory.mktemp("rtsp"), **options))
        return made[-1]

    yield make
    for server in made:
        server.kill()
        for publisher in server.publishers:
            publisher.stop()
