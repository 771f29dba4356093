import struct
import zlib

import numpy as np
import pytest
from helpers import encode, noise
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flowers.data.images.decode import check, decode
from flowers.errors import UnreadableImage
from flowers.model.keras_file import resized

SMOOTH = Image.fromarray(noise(0, (6, 8, 3))).resize((160, 120), Image.Resampling.BICUBIC)


def gap(one, other):
    return np.abs(np.float32(one) - np.float32(other)).mean()


def shown(path):
    return decode(path.read_bytes(), 64)


@pytest.mark.parametrize("size", [(32, 32), (320, 240), (299, 299), (100, 700), (4000, 3000)])
def test_the_models_resize_agrees_with_the_decoder(size, tmp_path):
    detail = Image.fromarray(noise(1, (size[1] // 3, size[0] // 3, 3))).resize(size)
    Image.blend(SMOOTH.resize(size), detail, 0.4).save(tmp_path / "a.jpg", quality=92)
    in_graph = resized(np.float32(Image.open(tmp_path / "a.jpg"))[None], (299, 299))[0]
    assert gap(in_graph, decode((tmp_path / "a.jpg").read_bytes(), 299)) < 0.7


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF"])
def test_formats(kind):
    assert gap(decode(encode(SMOOTH, kind), 64), decode(encode(SMOOTH), 64)) < 6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize(
    ("tag", "stored"), [(3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270")]
)
def test_exif_orientation(kind, tag, stored):
    exif = Image.Exif()
    exif[0x0112] = tag
    content = encode(SMOOTH.transpose(Image.Transpose[stored]), kind, exif=exif)
    assert gap(decode(content, 64), decode(encode(SMOOTH), 64)) < 4


def test_modes():
    plain, grey = decode(encode(SMOOTH), 64), SMOOTH.convert("L")
    assert gap(decode(encode(SMOOTH.convert("CMYK"), "JPEG"), 64), plain) < 4
    assert np.array_equal(decode(encode(np.uint16(grey) * 257), 64), decode(encode(grey), 64))
    assert gap(decode(encode(np.float32(grey) / 255, "TIFF"), 64), decode(encode(grey), 64)) < 1
    for mode in ("RGBA", "LA"):
        assert (decode(encode(Image.new(mode, (9, 9))), 4) == 255).all()


def test_a_200_megapixel_photo_is_ordinary_and_a_bomb_is_refused():
    assert decode(encode(Image.new("L", (16320, 12240), 90), "JPEG"), 299).mean() == 90
    small = encode(noise(0))
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + small[24:29]
    with pytest.raises(UnreadableImage, match="300 megapixels"):
        check(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.floats(0, 0.8))
def test_a_cut_file_is_unreadable(kind, share):
    content = encode(SMOOTH, kind)
    for read in (check, lambda cut: decode(cut, 32)):
        with pytest.raises(UnreadableImage):
            read(content[: int(share * len(content))])


def test_real_files(shared):
    images = shared / "images"
    for path in set(images.iterdir()) - set(images.glob("LICENSE*")):
        assert shown(path).shape == (64, 64, 3) and shown(path).std() > 5
    for path in images.glob("Landscape_*"):
        assert gap(shown(path), shown(images / "Landscape_1.jpg")) < 3
    for path in images.glob("hopper.*"):
        assert gap(shown(path), shown(images / "hopper.bmp")) < 6
    assert gap(shown(images / "hopper_gray_16bit.png"), shown(images / "hopper_gray.jpg")) == 0
    assert (shown(images / "transparent.webp")[0, 0] == 255).all()
