import pandas as pd
import pytest
from helpers import labelled, put, source, tree
from hypothesis import given
from hypothesis import strategies as st

from flowers import FlowersError
from flowers.system import csv_files

EXPECTED = {"img/a.png": "red, dark", "img/b.png": "猫"}


@pytest.fixture(autouse=True)
def images(in_empty_folder):
    tree("d", *EXPECTED)


@pytest.mark.parametrize(
    "text",
    [
        'path,label\nimg/a.png,"red, dark"\nimg/b.png,猫\n',
        "\ufeffFile Name;CLASS\r\nimg\\a.png;red, dark\r\n;\r\n\r\nimg/b.png ; 猫 \r\n",
        "Photos, spring\n\nid\tlabel\tpath\t\n1\tred, dark\timg/a.png\t\n2\t猫\timg/b.png",
        "sep=;\npath;label\rimg/a.png;red, dark\rimg/b.png;猫",
        'img/a.png,"red, dark"\nimg/b.png,猫\n',
        "red, dark\timg/a.png\r\n猫\timg/b.png\r\n",
        "Spring\nimg/a.png;red, dark\nimg/b.png;猫\n",
    ],
)
def test_as_spreadsheets_save_it(text):
    assert labelled(put("d/t.csv", text)) == EXPECTED


def test_ids_bare_names_splits_and_groups():
    put("d/labels.txt", "z\ny\n")
    found = source(put("d/t.csv", "id,target,split,group\na,1.0,Val,p1\nb.png,0,,\n"))
    assert found.classes == ["z", "y"]
    assert [(s.label, s.split, s.group) for s in found.samples] == [
        ("y", "validation", "p1"),
        ("z", None, None),
    ]
    assert all(sample.content() for sample in found.samples)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("just,words\n", "no column of images"),
        ("path,label\nimg/a.png,red, dark\n", "line 2: it has more cells"),
        ("path,label,split\nimg/a.png,x,holdout\n", "line 2: the split 'holdout'"),
        ("path,label,Label\nimg/a.png,x,y\n", "two columns"),
        ("path,label\nimg/a.png,é\n".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_what_is_ambiguous_gets_a_message(content, error):
    with pytest.raises(FlowersError, match=error):
        source(put("d/t.csv", content))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x/my a.png red rose\n\ny/b.png  daisy\n", ["red rose", "daisy"]),
        ("path label\nx/my a.png red rose\ny/b.png daisy", ["red rose", "daisy"]),
        ("daisy y/b.png\nrose y/c.png", ["daisy", "rose"]),
        ("b red rose\nc daisy", ["red rose", "daisy"]),
        ("y/b.png 0 1\ny/c.png 1 0", ["1", "0"]),
        ("x/my a.png\ny/b.png\ny/c.png", ["x", "y", "y"]),
        ("path,label\nx/my a,rose\ny/b,daisy", ["rose", "daisy"]),
        ("image_id,rose,daisy\nb,0.0,1.0\nc,1.0,0.0", ["daisy", "rose"]),
    ],
)
def test_lists_short_paths_and_flags(text, expected):
    tree("e/images", "x/my a.png", "y/b.png", "y/c.png")
    found = source(put("e/list.txt", text)).samples
    assert [sample.label for sample in found] == expected
    assert all(sample.content() for sample in found)


def test_an_unclear_or_mistyped_column_gets_the_list(cli):
    put("d/t.csv", "Datei,severity,rust,scab\nimg/a.png,2,0,1\nimg/b.png,3,1,1\n")
    told = cli("train", "data.path=d", fails=True).err
    assert "Datei, severity, rust, scab" in told and "data.label_key=severity" in told
    assert "'data.label_key=[rust,scab]'" in told
    with pytest.raises(FlowersError, match=r"Did you mean severity\? Its columns are Datei"):
        source("d/t.csv", label_key="severty")
    with pytest.raises(FlowersError, match=r"severity in d/t\.csv has 2, 3"):
        source("d/t.csv", label_key=["rust", "severity"])
    assert source("d", label_key="severity").classes == ["2", "3"]


def test_a_kaggle_download():
    tree("k", "train_images/1.png", "train_images/2.png", "test_images/1.png")
    put("k/train.csv", "id,kind\n1,a\n2,b")
    put("k/test.csv", "id\n1")
    put("k/sample_submission.csv", "id,kind\n1,a")
    assert labelled("k", label_key="kind") == {
        "test_images/1.png": None,
        "train_images/1.png": "a",
        "train_images/2.png": "b",
    }


def test_a_frame_and_a_pair_of_paths_and_labels():
    frame = pd.DataFrame({"file": [f"d/{name}" for name in EXPECTED], "class": [1.0, None]})
    assert list(labelled(frame).values()) == ["1", None]
    assert labelled((frame["file"], ["x", "y"])) == {"d/img/a.png": "x", "d/img/b.png": "y"}
    assert source(frame.assign(**{"class": [["b", "a"], []]})).samples[0].label == ("a", "b")
    assert all(sample.content() for sample in source(frame).samples)


@given(st.text("=+-@'\t\ra1", max_size=4))
def test_the_escape_defuses_formulas_and_is_undone(text):
    assert not csv_files.escape(text).startswith(tuple("=+-@\t\r"))
    assert csv_files.unescape(csv_files.escape(text)) == text
