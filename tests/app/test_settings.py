import re

import pytest

from app.errors import UserError
from app.settings import CHECKOUT_CONFIG, load_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in ("DATA_DIR", "TIME_ZONE", "DETECTOR__MODEL", "ACCESS__IMPORT_FOLDERS"):
        monkeypatch.delenv(f"CROSSCAM_{name}", raising=False)
    monkeypatch.setenv("CROSSCAM_CONFIG", str(tmp_path / "config.toml"))

    def load(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_text(text, encoding)
        return load_settings()

    return load


def test_the_commented_file_shows_every_setting_and_the_true_defaults(load):
    text = CHECKOUT_CONFIG.read_text()
    defaults = load("")
    assert load(re.sub(r"^# (\w+ = )", r"\1", text, flags=re.M)) == defaults
    for name, value in defaults.model_dump().items():
        assert all(
            f"{key} = " in text or f"[[{key}]]" in text
            for key in (value if isinstance(value, dict) else [name])
        )


def test_the_environment_overrides_single_keys(load, monkeypatch):
    monkeypatch.setenv("CROSSCAM_DETECTOR__SIZE", "320")
    detector = load('[detector]\nmodel = "yolo11s.pt"\nsize = 960').detector
    assert (detector.model, detector.size) == ("yolo11s.pt", 320)


def test_paths_are_relative_to_the_file_even_as_notepad_saves_it(load, tmp_path):
    assert load('data_dir = "données"\r\n', "utf-8-sig").data_dir == tmp_path / "données"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colour = 1", "config.toml: colour: No such setting"),
        ("_env_file = 'x'", "config.toml: _env_file: No such setting"),
        ("[detector]\nmodle = 'x'", "detector.modle: No such setting"),
        ("[tracking]\nframes_per_second = 0", "frames_per_second: .* greater than or equal to 1"),
        ("[tracking]\nframes_per_second = nan", "frames_per_second"),
        ("time_zone = 'Mars/Olympus'", "time_zone: invalid timezone"),
        ("device = 'gpu'", "device: .* 'auto', 'cpu' or 'cuda'"),
        ("data_dir = ", "not valid TOML: .*"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_a_bad_variable_or_encoding_is_named(load, monkeypatch):
    with pytest.raises(UserError, match="Save it again as UTF-8"):
        load("device = 'cpu'", "utf-16")
    monkeypatch.setenv("CROSSCAM_DETECTOR__SIZE", "big")
    with pytest.raises(UserError, match=r"^CROSSCAM_DETECTOR__SIZE: "):
        load("")
