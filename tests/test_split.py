import hashlib
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import SPLIT
from hypothesis import given
from hypothesis import strategies as st

from flowers import FlowersError
from flowers.data.folds import make_folds
from flowers.data.samples import SPLITS, Entry, Sample
from flowers.data.selection import Selection
from flowers.data.split import divide
from flowers.system import csv_files

images = st.lists(st.tuples(st.integers(0, 80), st.sampled_from("abc")), min_size=1, max_size=120)
seeds = st.integers(0, 1000)


def entry(content, label, name=None, **sample):
    digest = hashlib.sha256(str(content).encode()).hexdigest()
    return Entry(Sample(name or str(content), label, bytes, **sample), digest)


def distinct(number, label="a", **sample):
    return [entry((label, index, sample), label, **sample) for index in range(number)]


def splits(entries, **settings):
    return divide(entries, replace(SPLIT, **settings)).splits


@given(images, seeds)
def test_identical_images_stay_together_and_conflicts_are_left_out(drawn, seed):
    found = splits([entry(*image) for image in drawn], seed=seed)
    for content in {content for content, _ in drawn}:
        own = [
            (label, split)
            for (other, label), split in zip(drawn, found, strict=True)
            if other == content
        ]
        assert len({split for _, split in own}) == 1
        assert (own[0][1] is None) == (len({label for label, _ in own}) > 1)


@given(images, seeds)
def test_classes_of_three_reach_every_split_and_smaller_ones_only_train(drawn, seed):
    entries = [entry(image, image[1]) for image in drawn]
    division = divide(entries, replace(SPLIT, seed=seed))
    for label in {label for _, label in drawn}:
        reached = {
            split for image, split in zip(drawn, division.splits, strict=True) if image[1] == label
        }
        if len({image for image in drawn if image[1] == label}) >= 3:
            assert reached == set(SPLITS)
        else:
            assert reached == {"train"}
            assert label in division.warnings[0].rpartition(":")[2]


@given(
    st.integers(3, 60), st.sampled_from([0.05, 0.1, 0.25, 0.4]), st.sampled_from([0.1, 0.2, 0.5])
)
def test_no_other_division_is_nearer_to_the_shares(number, validation, test):
    def distance(held, tested):
        gaps = (held - number * validation, tested - number * test)
        return abs(gaps[0]) + abs(gaps[1]) + abs(sum(gaps))

    counts = Counter(splits(distinct(number), validation=validation, test=test))
    best = min(distance(v, t) for v in range(1, number) for t in range(1, number - v))
    assert distance(counts["validation"], counts["test"]) == pytest.approx(best)


@given(images, seeds)
def test_names_and_order_dont_matter(drawn, seed):
    entries = [entry(image, image[1]) for image in drawn]
    moved = [replace(one, sample=replace(one.sample, name="other")) for one in entries]
    random.Random(seed).shuffle(moved)
    one, other = (
        set(zip((e.content_hash for e in listed), splits(listed, seed=seed), strict=True))
        for listed in (entries, moved)
    )
    assert one == other


@pytest.mark.parametrize("number", [5, 14, 40, 300])
@pytest.mark.parametrize("added", [1, 5])
def test_adding_images_moves_fewer_than_were_added(number, added):
    entries = distinct(number + added)
    moved = [
        np.not_equal(splits(entries[:number], seed=seed), splits(entries, seed=seed)[:number]).sum()
        for seed in range(40)
    ]
    assert np.mean(moved) < added


def test_the_seed_decides_and_the_result_is_pinned():
    """Runs on other machines and in other releases rely on this very split."""
    found = splits(distinct(10))
    order = sorted(
        range(10),
        key=lambda i: hashlib.sha256(f"0:{distinct(10)[i].content_hash}".encode()).digest(),
    )
    assert [found[index] for index in order] == ["test", *["train"] * 8, "validation"]
    assert splits(distinct(100)) != splits(distinct(100), seed=1)


def test_copies_with_the_same_pixels_count_as_identical():
    entries = [replace(one, pixel_hash=str(index // 2)) for index, one in enumerate(distinct(60))]
    found = splits(entries)
    assert found[::2] == found[1::2]


@pytest.mark.parametrize(
    ("sizes", "settings", "expected"),
    [
        ({"train": 20, "validation": 7, "test": 9}, {}, (20, 7, 9)),
        ({"train": 20, "test": 9}, {}, (18, 2, 9)),
        ({"train": 20, "validation": 7}, {}, (18, 7, 2)),
        ({"validation": 20}, {}, (16, 2, 2)),
        ({"validation": 20, "test": 9}, {}, (18, 2, 9)),
        ({"train": 20, "validation": 7, "test": 9}, {"test": 0}, (29, 7, 0)),
        ({None: 20}, {"test": 0}, (18, 2, 0)),
    ],
)
def test_given_splits(sizes, settings, expected):
    entries = [one for split, size in sizes.items() for one in distinct(size, split=split)]
    counts = Counter(splits(entries, **settings))
    assert tuple(counts[split] for split in SPLITS) == expected


def test_an_image_in_two_given_splits_stays_in_the_later_one():
    entries = [entry("same", "a", name=split, split=split) for split in SPLITS]
    division = divide(entries, SPLIT)
    assert division.splits == [None, None, "test"]
    assert [item.sample for item in division.skipped] == ["train", "validation"]


@given(seeds, st.sampled_from(["p{}_{}.jpg", "p{}_nohash_{}.jpg", "column"]))
def test_groups_stay_together_across_classes_in_splits_and_folds(seed, form):
    entries = [
        entry(
            index,
            "ab"[index % 2],
            form.format(index // 5, index),
            group=str(index // 5) if form == "column" else None,
        )
        for index in range(100)
    ]
    settings = replace(SPLIT, seed=seed, group_by=r"p(\d+)_" if form == "p{}_{}.jpg" else None)
    found = divide(entries, settings).splits
    assert all(len(set(found[start : start + 5])) == 1 for start in range(0, 100, 5))
    assert 5 <= found.count("test") <= 15 and 5 <= found.count("validation") <= 15

    folds = make_folds(
        Selection(entries, found, ["a", "b"], []), np.arange(100), 5, settings, [[0, 99]]
    )
    assert sorted(np.concatenate(folds)) == list(range(100))
    assert all(set(Counter(fold // 5).values()) == {5} for fold in folds)
    assert any({0, 99} <= set(fold) for fold in folds)


def test_a_pattern_that_matches_nothing_is_refused():
    with pytest.raises(FlowersError, match="matches no image"):
        splits(distinct(5), group_by="patient")


def test_reuse_keeps_old_images_where_they_were_and_divides_new_ones(tmp_path):
    entries = distinct(200)
    before = splits(entries[:100], seed=5)
    listed = zip(before, (one.content_hash for one in entries), strict=False)
    csv_files.write(tmp_path / "split.csv", ("split", "content_hash"), listed)
    after = splits(entries, reuse=str(tmp_path))
    assert after[:100] == before
    assert Counter(after) == {"train": 160, "validation": 20, "test": 20}
    with pytest.raises(FlowersError, match="shares no image"):
        splits(distinct(5, "b"), reuse=str(tmp_path))


def test_reuse_puts_new_files_in_the_datas_own_splits(tmp_path):
    train, test = distinct(60, split="train"), distinct(40, split="test")
    old = train[:30] + test[:10]
    before = splits(old)
    listed = zip(before, (one.content_hash for one in old), strict=True)
    csv_files.write(tmp_path / "split.csv", ("split", "content_hash"), listed)
    after = splits(old + train[30:] + test[10:], reuse=str(tmp_path))
    assert after[:40] == before and after[70:] == ["test"] * 30
    assert Counter(after[40:70]) == {"train": 27, "validation": 3}


def test_the_datas_own_split_can_be_ignored():
    entries = distinct(50, split="train") + distinct(50, split="test")
    assert divide(entries, SPLIT).own_splits == {"test"}
    afresh = divide(entries, replace(SPLIT, own=False))
    assert not afresh.own_splits and afresh.splits.count("test") == 10


@pytest.mark.parametrize(
    ("given_splits", "changed", "is_idle"),
    [
        (SPLITS, {"seed": 1}, True),
        (SPLITS, {"seed": 1, "folds": 5}, False),
        (("train", "test"), {"seed": 1}, False),
        (("train", "test"), {"test": 0.3}, True),
        (("train", "test"), {"test": 0}, False),
        (("train", "test"), {"validation": 0.3}, False),
    ],
)
def test_a_setting_that_an_own_split_makes_pointless(given_splits, changed, is_idle):
    entries = [one for split in given_splits for one in distinct(20, split=split)]
    assert (
        any("split.own" in text for text in divide(entries, replace(SPLIT, **changed)).warnings)
        == is_idle
    )


@given(seeds)
def test_roboflow_copies_stay_together(seed):
    entries = [
        entry(index, "ab"[index // 60], f"x/{index % 60 // 3}_jpg.rf.{index:032x}.jpg")
        for index in range(120)
    ]
    found = splits(entries, seed=seed)
    assert found[::3] == found[1::3] == found[2::3] and found.count("test") == 12
