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
        ("img/a.png,x\n", "no header"),
        ("path,label\nimg/a.png,red, dark\n", "line 2: it has more cells"),
        ("path,label,split\nimg/a.png,x,holdout\n", "line 2: the split 'holdout'"),
        ("path,label,Label\nimg/a.png,x,y\n", "two columns"),
        ("path,label\nimg/a.png,é\n".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_what_is_ambiguous_gets_a_message(content, error):
    with pytest.raises(FlowersError, match=error):
        source(put("d/t.csv", content))


@given(st.text("=+-@'\t\ra1", max_size=4))
def test_the_escape_defuses_formulas_and_is_undone(text):
    assert not csv_files.escape(text).startswith(tuple("=+-@\t\r"))
    assert csv_files.unescape(csv_files.escape(text)) == text
