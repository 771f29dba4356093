import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from helpers import encode, labelled, noise, put, source, tree

from flowers import FlowersError
from flowers.data.sources import archive


def test_nesting_suffixes_and_clutter():
    tree(
        "d",
        "a/x.JPG",
        "a/deep/er/y.png",
        "b/no_suffix",
        "b/.hidden.png",
        ".git/z.png",
        "__MACOSX/b/z.png",
    )
    for name in ("LICENSE.txt", "a/Thumbs.db", "b/notes.txt", "docs/readme.md"):
        put(f"d/{name}", "text")
    assert labelled("d") == {"a/x.JPG": "a", "a/deep/er/y.png": "a", "b/no_suffix": "b"}


def test_earlier_runs_inside_the_data_are_no_class():
    tree("d", "a/x.png", "outputs/run/tensorboard/features.jpg", "outputs/run/plot.png")
    put("d/outputs/run/config.yaml", "seed: 0")
    assert labelled("d") == {"a/x.png": "a"}


def test_links_are_followed_without_looping():
    tree(".", "d/a/x.png", "elsewhere/y.png")
    Path("d/b").symlink_to("../elsewhere")
    for name, target in (("self", "."), ("up", ".."), ("out", "../.."), ("gone.png", "nowhere")):
        Path("d/a", name).symlink_to(target)
    assert labelled("d") == {"a/gone.png": "a", "a/x.png": "a", "b/y.png": "b"}


@pytest.mark.parametrize(
    "expected",
    [
        {"valid/1.png": ("valid", None), "invalid/1.png": ("invalid", None)},
        {
            "train/old/1.png": ("train", None),
            "train/new/1.png": ("train", None),
            "car/1.png": ("car", None),
        },
        {"steam_train/1.png": ("steam_train", None), "test_tube/1.png": ("test_tube", None)},
        {
            "Train/a/1.png": ("a", "train"),
            "Train/b/1.png": ("b", "train"),
            "val/a/1.png": ("a", "validation"),
        },
        {
            "train/a/1.png": ("a", "train"),
            "train/b/1.png": ("b", "train"),
            "test/1.png": (None, "test"),
        },
        {
            "train/a/1.png": ("a", "train"),
            "train/b/1.png": ("b", "train"),
            "test/unknown/1.png": (None, "test"),
        },
        {"train/a/1.png": ("a", "train"), "train/b/1.png": ("b", "train")},
        {
            "a/train/1.png": ("a", "train"),
            "a/test/1.png": ("a", "test"),
            "b/train/1.png": ("b", "train"),
        },
        {"a/train/1.png": ("a", "train"), "b/test/1.png": ("b", "test"), "b/1.png": ("b", None)},
        {
            "seg_train/seg_train/a/1.png": ("a", "train"),
            "seg_train/seg_train/b/1.png": ("b", "train"),
            "seg_test/seg_test/a/1.png": ("a", "test"),
            "seg_pred/seg_pred/1.png": (None, None),
        },
        {"train/cat.1.png": (None, "train"), "test/1.png": (None, "test")},
        {"loose.png": (None, None), "a/1.png": ("a", None), "b/1.png": ("b", None)},
    ],
)
def test_split_folders_and_class_folders(expected):
    assert {
        one.name: (one.label, one.split) for one in source(tree("d", *expected)).samples
    } == expected


def test_an_archive_loses_its_wrapping_and_nothing_else():
    tree("d", "wrap/a/x.png", "wrap/b/x.png")
    put("d/README.md", "text")
    assert labelled(shutil.make_archive("one", "zip", "d")) == {"a/x.png": "a", "b/x.png": "b"}
    put("d/t.csv", "path,label\nwrap/a/x.png,rose")
    assert labelled(shutil.make_archive("two", "zip", "d"), kind="csv") == {"wrap/a/x.png": "rose"}


def test_numbered_folders_take_names_from_a_labels_file():
    tree("d", "0/x.png", "1/x.png")
    assert source("d", labels=str(put("names.txt", "rose\ndaisy\n"))).classes == ["rose", "daisy"]


def test_a_glob_below_a_folder_with_brackets():
    tree("set [1]", "a/x.png", "a/y.jpg", "b/z.png")
    assert labelled("set [1]/*/*.png") == {"a/x.png": "a", "b/z.png": "b"}


@pytest.mark.parametrize("name", ["../escape.png", "/escape.png", "a\\..\\..\\escape.png"])
def test_an_archive_cant_write_outside(name):
    with zipfile.ZipFile("a.zip", "w") as packed:
        packed.writestr(name, encode(noise(0)))
    with pytest.raises(FlowersError, match="points outside"):
        source("a.zip")


def test_links_in_an_archive_lead_nowhere_outside(tmp_path):
    secret = put(tmp_path / "secret.png", encode(noise(9)))
    with tarfile.open("a.tgz", "w:gz") as packed:
        link, real = tarfile.TarInfo("a/link.png"), tarfile.TarInfo("b/real.png")
        link.type, link.linkname, real.size = tarfile.SYMTYPE, str(secret), len(encode(noise(0)))
        packed.addfile(link)
        packed.addfile(real, io.BytesIO(encode(noise(0))))
    assert list(labelled("a.tgz")) == ["real.png"]


def test_an_archive_bomb_and_a_damaged_archive_are_refused(monkeypatch):
    monkeypatch.setattr(archive, "ALWAYS_ALLOWED_BYTES", 1000)
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("a/x.bmp", bytes(5_000_000))
    with pytest.raises(FlowersError, match="expands past the limit"):
        source("bomb.zip")
    with pytest.raises(FlowersError, match="damaged"):
        source(put("cut.zip", Path("bomb.zip").read_bytes()[:200]))


def test_inspect_accounts_for_every_image(cli):
    tree("data", "a/1.png", "a/2.png", "b/3.png", "stray.png")
    shutil.copy("data/a/1.png", "data/b/copy.png")
    Path("data/c").mkdir()
    shown = cli("inspect", "data.path=data").out
    assert "5 images in 2 classes" in shown and "These folders are empty: c" in shown
    (total,) = (line.split() for line in shown.splitlines() if "(all)" in line)
    assert total == ["(all)", "5", "2", "0", "0", "3"] and "stray.png: no label" in shown


@pytest.mark.parametrize(
    "text",
    [
        "sample,group\na/x.png,p1\nb/y.png,p1\n",
        '\ufeffPatients\r\n"Sample";"Group"\r\na\\x.png; p1\r\n;\r\nb/y.png;p1;\r\n',
    ],
)
def test_groups_are_read_as_a_spreadsheet_saves_them(text):
    tree("d", "a/x.png", "b/y.png", "b/z.png")
    put("d/groups.csv", text)
    assert [sample.group for sample in source("d").samples] == ["p1", "p1", None]
    put("d/groups.csv", "who,what\na/x.png,p1\n")
    assert "groups.csv isn't used" in source("d").warnings[0]
