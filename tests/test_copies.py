"""Finding edited copies, and telling them from pictures that only look alike."""

import random

import numpy as np
import pytest
from helpers import EDITS, encode, noise, source
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance

from flowers.audit import alignment, neighbours
from flowers.audit.copies import are_among, at_least, find_copies, grey_thumbnails
from flowers.audit.judge import Match
from flowers.audit.scenes import without_scenes
from flowers.audit.sketch import normalise
from flowers.data.graphs import components
from flowers.data.images import drawing
from flowers.data.images.decode import decode
from flowers.engines.rows import new_row


def thumbnails(contents, size=299):
    return np.array([new_row(decode(content, size), 1)["thumbnail"] for content in contents])


def greys(contents, size=299):
    return grey_thumbnails(thumbnails(contents, size), np.arange(len(contents)))


def sure_families(contents, suggested):
    """The features make neighbours of the images that have the same number in `suggested`."""
    features = np.random.default_rng(0).normal(size=(2 * len(contents), 2048))
    matrix = np.float16(features[suggested] + 0.3 * features[len(contents) :])
    links = find_copies(matrix, thumbnails(contents), np.arange(len(contents)))
    return sorted(components(at_least(Match.SURE, links)))


@pytest.fixture(scope="module")
def scenes():
    return [drawing.scene("roses", random.Random(seed)) for seed in range(40)]


@pytest.mark.parametrize("edit", EDITS)
def test_each_kind_of_copy_is_confirmed_and_other_suggestions_arent(scenes, edit):
    copies = [encode(EDITS[edit](scene), "JPEG", quality=70) for scene in scenes[:10]]
    contents = [*map(np.asarray, scenes), *copies]
    suggested = [*range(10), *(10 + index // 2 for index in range(30)), *range(10)]
    assert sure_families(contents, suggested) == [[index, 40 + index] for index in range(10)]


def test_thumbnails_alone_find_quarter_turns(scenes):
    contents = [*map(np.asarray, scenes), np.asarray(EDITS["turned"](scenes[3]))]
    assert sure_families(contents, np.arange(41)) == [[3, 40]]


def test_a_long_burst_is_one_family(scenes):
    burst = [scenes[0].crop((shift, shift % 3, 190 + shift, 195)) for shift in range(8)]
    burst = [ImageEnhance.Brightness(one).enhance(gain) for one in burst for gain in (0.9, 1)]
    others = [drawing.scene("daisy", random.Random(seed)).reduce(4) for seed in range(100)]
    contents = list(map(np.asarray, burst + others))
    assert sure_families(contents, [0] * 16 + list(range(1, 101))) == [list(range(16))]


def test_a_fixed_camera_takes_distinct_pictures_and_their_copies_are_still_found(scenes):
    rng, pictures = random.Random(0), []
    for seed in range(60):
        picture = scenes[0].copy()
        thing = Image.fromarray(noise(seed, (3, 3, 3))).resize((30, 30))
        picture.paste(thing, (rng.randrange(170), rng.randrange(170)))
        pictures.append(picture)
    contents = list(map(np.asarray, [*pictures, EDITS["resized"](pictures[7])]))
    assert sure_families(contents, [*(index // 4 for index in range(60)), 1]) == [[7, 60]]


def test_stripes_arent_copies_of_each_other():
    waves = [np.sin(np.arange(96) * (0.3 + 0.02 * number) + number) for number in range(20)]
    pictures = [np.uint8(np.tile(128 + 100 * wave, (96, 1)))[..., None] for wave in waves]
    assert sure_families(pictures, [0] * 20) == []


def test_plain_shapes_arent_copies_of_each_other():
    rng, discs = random.Random(0), []
    for seed in range(30):
        picture = Image.fromarray(200 + noise(seed, (96, 96, 3)) // 10)
        centre = rng.uniform(35, 60), rng.uniform(35, 60)
        ImageDraw.Draw(picture).circle(centre, rng.uniform(15, 25), "navy")
        discs.append(np.asarray(picture))
    assert sure_families(discs, np.arange(30)) == []


@pytest.mark.parametrize(
    ("family", "others", "is_scene"),
    [
        ([0] * 12, [0] * 40 + [1] * 40, False),
        ([0] * 6 + [1] * 6, [0] * 40 + [1] * 40, False),  # Two families, joined by one mistake.
        ([0, 1] * 6, [0] * 40 + [1] * 40, True),
        ([0] * 12, [0] * 4 + [1] * 40, True),
        ([0, -1] * 6, [1] * 40, False),
    ],
)
def test_training_labels_tell_a_scene_from_a_family(family, others, is_scene):
    links = {(row, row + 1): Match.SURE for row in range(11)} | {(0, 2): Match.SAME}
    kept = without_scenes(links, np.array(family + others))
    assert kept == ({(0, 2): Match.SAME} if is_scene else links)


def test_real_copies_are_found_and_x_rays_are_only_alike(shared):
    paths = sorted((shared / "flower_photos/daisy").iterdir())[:200]
    changes = [(0.5, 75), (1, 30), (2, 80), (0.7, 50)] * 10
    copies = []
    for path, (scale, quality) in zip(paths, changes, strict=False):
        photo = Image.open(path)
        size = int(photo.width * scale), int(photo.height * scale)
        copies.append(encode(photo.resize(size), "JPEG", quality=quality))
    found = sure_families([path.read_bytes() for path in paths] + copies, np.arange(240))
    assert found == [[index, 200 + index] for index in range(40)]
    samples = source(shared / "npy/pneumoniamnist.npz").samples
    x_rays = list({one.content().tobytes(): one.content() for one in samples}.values())
    assert sure_families(x_rays, np.arange(len(x_rays)) // 2) == []


@pytest.mark.parametrize("size", [224, 299])
def test_images_are_recognised_after_a_trip_through_an_array(scenes, size):
    known = greys(list(map(np.asarray, scenes[:30])), size)
    stored = [decode(np.asarray(scene), 299) for scene in scenes[20:]]
    assert are_among(greys(stored, size), known).tolist() == [True] * 10 + [False] * 10


@settings(max_examples=20)
@given(st.integers(0, 99), st.sampled_from([0, 1, 255]))
def test_blank_and_noisy_pictures_give_a_number(seed, spread):
    pictures = np.float32(noise(seed, (2, 3, 32, 32))) * spread / 255
    mismatches = alignment.mismatch_once_aligned(*pictures)
    assert ((mismatches > 0.1) & (mismatches <= 2)).all()


def test_the_search_in_cells_finds_copies_with_linear_work():
    rng = np.random.default_rng(0)

    def search(number):
        originals = rng.normal(size=(number, 32))
        copies = originals + 0.3 * rng.normal(size=originals.shape)
        points = normalise(np.float32([*originals, *copies]))
        cells = neighbours.make_cells(points)
        found, _ = neighbours.nearest(points, cells, 1, np.arange(len(points)))
        assert np.mean(found[:number, 0] == number + np.arange(number)) > 0.93
        return sum(len(cell.members) * len(cell.searchers) for cell in cells)

    assert search(15_000) < 6 * search(3_000)
    crowd = normalise(np.float32(1 + 1e-4 * rng.normal(size=(20_000, 4))))
    assert max(len(cell.members) for cell in neighbours.make_cells(crowd)) <= 4096
