import numpy as np
import pytest
from PIL import ExifTags, Image

from reid.errors import UnreadablePhoto
from reid.photos import read_photo
from tests import media


def rotated(image, path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.rotate(90, expand=True).save(path, exif=exif)


def with_hidden_margin(image, path):
    cutout = Image.new("RGBA", (image.width + 16, image.height + 16), (255, 0, 255, 0))
    cutout.paste(image, (8, 8))
    cutout.save(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("rotated.jpg", rotated),
        ("cutout.png", with_hidden_margin),
        ("print.jpg", lambda image, path: image.convert("CMYK").save(path)),
        ("phone.heic", Image.Image.save),
        ("web.webp", Image.Image.save),
    ],
)
def test_saved_forms_read_alike(tmp_path, name, save):
    pixels = media.person("pale")
    save(Image.fromarray(pixels), tmp_path / name)
    assert np.abs(read_photo(tmp_path / name).astype(int) - pixels).mean() < 6


def test_sixteen_bit_grey_keeps_its_shades(tmp_path):
    Image.fromarray(np.array([[0, 100 * 257, 65535]], np.uint16)).save(tmp_path / "deep.png")
    assert read_photo(tmp_path / "deep.png")[0, :, 0].tolist() == [0, 100, 255]


def test_failures_name_the_file_and_the_cause(tmp_path, photos, monkeypatch):
    whole = (photos / "pale.jpg").read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.jpg").write_text("hello")
    for name, cause in [("cut", "truncated"), ("text", "not an image"), ("gone", "No such file")]:
        with pytest.raises(UnreadablePhoto, match=f"{name}.jpg cannot be read: .*{cause}"):
            read_photo(tmp_path / f"{name}.jpg")
    monkeypatch.setattr("reid.photos.MAX_PIXELS", 1000)
    with pytest.raises(UnreadablePhoto, match="megapixels"):
        read_photo(photos / "pale.jpg")
