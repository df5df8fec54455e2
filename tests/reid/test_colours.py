import numpy as np
import pytest

from reid.colours import Colour, clothing_colours, is_monochrome
from tests import media

SWATCHES = {
    "black": (25, 25, 28),
    "white": (235, 235, 230),
    "red": (190, 30, 35),
    "yellow": (230, 210, 40),
    "green": (40, 130, 60),
    "blue": (50, 75, 130),
    "pink": (240, 150, 190),
    "brown": (110, 75, 45),
}


def figure(upper, lower):
    crop = np.full((128, 48, 3), 130, np.uint8)
    crop[20:64, 8:40], crop[64:, 10:38] = SWATCHES[upper], SWATCHES[lower]
    return crop


@pytest.mark.parametrize("name", SWATCHES)
def test_upper_and_lower_colours_are_named(name):
    assert clothing_colours([figure(name, "blue")]) == (Colour[name], Colour.blue)


def test_a_blue_cast_does_not_hide_white():
    cast = (figure("white", "black") * [0.55, 0.75, 1]).astype(np.uint8)
    assert Colour.white in clothing_colours([cast])[0]


@pytest.mark.parametrize("name", media.PEOPLE)
@pytest.mark.parametrize("tint", [(1, 1, 1), (0.9, 0.7, 1)], ids=["grey", "infrared"])
def test_monochrome_is_told_from_dull_clothes(name, tint):
    crop = media.person(name)
    assert not is_monochrome([crop])
    assert is_monochrome([(crop.mean(2, keepdims=True) * tint).astype(np.uint8)])
