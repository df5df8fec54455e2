"""Settings from `config.toml`, overridden by `CROSSCAM_*` environment variables."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import platformdirs
import tzlocal
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsError

from app.errors import UserError

CHECKOUT_CONFIG = Path(__file__).parent.parent / "config.toml"
USUAL_FOLDERS = "~/Videos", "/media", "/run/media", "/Volumes"
MOST_MASKS = 50
MASK_RULE = "a mask is left, top, right and bottom, as shares of the picture from 0 to 1"

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DetectorSettings(Section):
    model: str = Field(default="yolo11n.pt", min_length=1)
    size: int = Field(default=640, ge=128, le=2560, multiple_of=32)
    min_score: float = Field(default=0.45, ge=0.05, lt=1)


class EncoderSettings(Section):
    model: str = Field(default="cclm-compact", min_length=1)


class TrackingSettings(Section):
    frames_per_second: float = Field(default=5, ge=1, le=60)
    memory_seconds: float = Field(default=2, ge=1, le=30)
    motion_gate: bool = True


class LinkingSettings(Section):
    window_hours: float = Field(default=12, ge=0, le=24 * 366)


class RetentionSettings(Section):
    video_hours: float = Field(default=24, gt=0, le=1e6)
    sighting_days: float = Field(default=30, gt=0, le=1e5)
    free_gigabytes: float = Field(default=5, ge=0.1)
    import_days: float | None = Field(default=None, gt=0, le=1e5)


class AccessSettings(Section):
    import_folders: list[Folder] = Field(default=[*map(Path, USUAL_FOLDERS)], validate_default=True)
    log_in_hours: float = Field(default=12, gt=0, le=24 * 366)


class S3Settings(Section):
    endpoint: str | None = None
    region: str = "us-east-1"
    access_key: SecretStr = SecretStr("")
    secret_key: SecretStr = SecretStr("")
    use_aws_credentials: bool = False

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, endpoint: str | None) -> str | None:
        if endpoint is not None and not re.fullmatch(r"https?://[^\s@?#]+", endpoint):
            raise ValueError("an endpoint looks like https://host:port, and holds no password")
        return endpoint


class AlertSettings(Section):
    notify: list[SecretStr] = []


def is_area(mask: Sequence[float]) -> bool:
    return len(mask) == 4 and 0 <= mask[0] < mask[2] <= 1 and 0 <= mask[1] < mask[3] <= 1


class CameraSettings(Section):
    name: str
    url: SecretStr
    user: str = ""
    password: SecretStr = SecretStr("")
    paused: bool | None = None
    masks: list[list[float]] | None = Field(default=None, max_length=MOST_MASKS)

    @field_validator("masks")
    @classmethod
    def _check_masks(cls, masks: list[list[float]] | None) -> list[list[float]] | None:
        if not all(map(is_area, masks or ())):
            raise ValueError(MASK_RULE)
        return masks


class Settings(BaseSettings, env_prefix="CROSSCAM_", env_nested_delimiter="__"):
    model_config = {"extra": "forbid", "frozen": True, "env_ignore_empty": True}

    data_dir: Folder = Field(default_factory=lambda: platformdirs.user_data_path("crosscam"))
    cache_dir: Folder = Field(default_factory=lambda: platformdirs.user_cache_path("crosscam"))
    database_url: str | None = None
    media_url: str | None = Field(default=None, min_length=1)
    ray_address: str | None = None
    time_zone: ZoneInfo = Field(
        default_factory=lambda: ZoneInfo(tzlocal.get_localzone_name() or "UTC")
    )
    device: Literal["auto", "cpu", "cuda"] = "auto"
    detector: DetectorSettings = DetectorSettings()
    encoder: EncoderSettings = EncoderSettings()
    tracking: TrackingSettings = TrackingSettings()
    linking: LinkingSettings = LinkingSettings()
    access: AccessSettings = AccessSettings()
    retention: RetentionSettings = RetentionSettings()
    alerts: AlertSettings = AlertSettings()
    s3: S3Settings = S3Settings()
    cameras: list[CameraSettings] = []

    @field_validator("cameras")
    @classmethod
    def _check_names(cls, cameras: list[CameraSettings]) -> list[CameraSettings]:
        if len({camera.name.strip() for camera in cameras}) < len(cameras):
            raise ValueError("two cameras have the same name")
        return cameras

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def config_file() -> Path | None:
    if named := os.environ.get("CROSSCAM_CONFIG"):
        return Path(named).absolute()
    places = Path.cwd() / "config.toml", CHECKOUT_CONFIG, user_config()
    return next((place for place in places if place.is_file()), None)


def user_config() -> Path:
    return platformdirs.user_config_path("crosscam") / "config.toml"


def config_template() -> Path:
    """The wheel holds a copy of the checkout's file."""
    packaged = Path(__file__).with_name("default_config.toml")
    return packaged if packaged.is_file() else CHECKOUT_CONFIG


def load_settings() -> Settings:
    path = config_file()
    try:
        return Settings(**(_read(path) if path else {}))
    except SettingsError as error:
        raise UserError(f"A CROSSCAM_ environment variable is not valid: {error}") from error
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            keys = [str(key) for key in problem["loc"]]
            variable = f"CROSSCAM_{'__'.join(keys).upper()}"
            where = variable if variable in os.environ else f"{path}: {'.'.join(keys)}"
            is_unknown = problem["type"] == "extra_forbidden"
            problems.append(f"{where}: {'No such setting' if is_unknown else problem['msg']}.")
        raise UserError(
            "\n".join(problems)
        ) from None  # The error quotes values, and some are secret.


def _read(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error
    for key in values:
        if key.startswith("_"):  # Pydantic would take it for an option of its own.
            raise UserError(f"{path}: {key}: No such setting.")
    for key in ("data_dir", "cache_dir"):
        if isinstance(folder := values.get(key), str):
            values[key] = path.parent / Path(folder).expanduser()
    if isinstance(url := values.get("media_url"), str) and url and "://" not in url:
        values["media_url"] = str(path.parent / Path(url).expanduser())
    for section in (values.get("detector"), values.get("encoder")):
        if isinstance(section, dict) and isinstance(model := section.get("model"), str):
            file = path.parent / Path(model).expanduser()
            section["model"] = str(file) if file.is_file() else model
    if isinstance(access := values.get("access"), dict) and isinstance(
        folders := access.get("import_folders"), list
    ):
        access["import_folders"] = [path.parent / Path(str(each)).expanduser() for each in folders]
    for camera in cameras if isinstance(cameras := values.get("cameras"), list) else ():
        if isinstance(camera, dict) and isinstance(url := camera.get("url"), str):
            is_file = "://" not in url and (path.parent / url).exists()
            camera["url"] = str(path.parent / url) if is_file else url
    return values
