"""Nothing destroys what flowers didn't write, and no side task costs a trained model."""

import shutil
from pathlib import Path

import pytest
from helpers import encode, labelled, metrics, noise, put, source, tree
from hypothesis import given
from hypothesis import strategies as st

import flowers
from flowers.reports import recorder
from flowers.reports.dashboard import Dashboard
from flowers.runs import folder as run_folder
from flowers.system import cache_folder, storage
from flowers.system.written import LIST, Written

QUICK = ("split.folds=0", "train.epochs=1")


@pytest.fixture
def data(in_empty_folder):
    return tree("data", *(f"{label}/{index}.png" for label in "ab" for index in range(10)))


def contents(folder):
    return {path: path.read_bytes() for path in storage.files_below(Path(folder))}


names = st.sets(st.sampled_from(["a", "b", "c/a", "c/b", "c/d/a", "e/a"]), min_size=1)


@given(first=names, second=names, mine=names)
def test_publishing_never_touches_anyone_elses_file(tmp_path_factory, first, second, mine):
    root = tmp_path_factory.mktemp("publish")

    def publish(stage, chosen):
        for name in chosen:
            put(root / stage / name, stage)
        Written(root / "out", "output").publish(root / stage)

    publish("first", first)
    for name in mine:
        put(root / "out" / name, "mine")
    expected = dict.fromkeys(mine, "mine")
    if mine & second:
        with pytest.raises(flowers.FlowersError, match="no record of writing"):
            publish("second", second)
        expected = dict.fromkeys(first, "first") | expected
    else:
        publish("second", second)
        expected |= dict.fromkeys(second, "second")
    found = {
        path.relative_to(root / "out").as_posix(): path.read_text()
        for path in storage.files_below(root / "out")
        if path.name != LIST
    }
    assert found == expected


def test_a_list_cant_lead_outside_its_folder():
    outside = put("elsewhere/a.txt", "mine").absolute()
    Path("out").mkdir()
    Path("out/link").symlink_to("../elsewhere")
    written = Written(Path("out"), "output")
    written.claim(Path("out/../elsewhere/a.txt"), Path("out/link/a.txt"))
    assert written.files() == [] and outside.exists()


def test_converting_again_keeps_added_photos(data, cli):
    cli("convert", data, "out", "--to", "directory")
    added = put("out/train/a/added.png", encode(noise(99)))
    said = cli("convert", data, "out", "--to", "directory", "split.seed=1", "--force").err
    assert added.exists() and "added.png" in said and len(source("out").samples) == 21
    before = contents("out")
    assert "added.png" in cli("convert", data, "out", "--to", "tfrecord", "--force", fails=True).err
    assert contents("out") == before


def test_converting_never_replaces_its_input_or_a_strangers_arrays(data, cli):
    cli("convert", data, "out", "--to", "directory")
    lines = [f"{path},{path.parent.name}" for path in Path("out").glob("*/*/*.png")]
    put("list.csv", "\n".join(["path,label", *lines]))
    put("mine.npz", "mine")
    before = contents(".")
    again = ("convert", "list.csv", "out", "--to", "directory", "--force")
    assert "is an input" in cli(*again, fails=True).err
    assert "no record" in cli("convert", data, "mine.npz", "--to", "npy", "--force", fails=True).err
    assert contents(".") == before
    for force in ([], ["--force"]):
        cli("convert", data, "own.npy", "--to", "npy", *force)


def test_predict_replaces_only_its_own_output(run, photos, cli):
    photo = shutil.copy(photos / "roses/0.jpg", "a.jpg")
    put("notes.csv", "sample,predicted,confidence\na.jpg,corrected by me,1\n")
    before = contents(".")
    for inputs, output in ((photo, "./a.jpg"), (".", photo), (photo, "notes.csv")):
        cli("predict", run.folder, inputs, "--output", output, "--force", fails=True)
    assert contents(".") == before
    for options in (["--top-k", "2"], ["--force"]):
        cli("predict", run.folder, photo, "--output", "out.csv", *options)
    assert Path("out.csv").read_text().startswith("sample,predicted,confidence\na.jpg,roses")


def test_export_replaces_only_an_export(run, cli):
    put("site/assets/logo.txt", "mine")
    put("mine.keras", "mine")
    put("other.labels.txt", "mine")
    before = contents(".")
    for kind, output in (
        ("savedmodel", "site"),
        ("keras", "mine.keras"),
        ("keras", "other.keras"),
        ("keras", run.folder / "model.keras"),
    ):
        error = cli("export", run.folder, "--to", kind, "--output", output, "--force", fails=True)
        assert "no record of writing" in error.err
    assert contents(".") == before


def test_the_cache_goes_by_its_records_and_not_by_names(cli, monkeypatch):
    monkeypatch.setenv("FLOWERS_CACHE", "cache")

    def entry():
        return cache_folder.cached_folder("datasets", "own", 1, lambda new: put(new / "a/b", "b"))

    hexadecimal = "0123456789abcdef"
    mine = {
        put(path, "mine").absolute()
        for path in (
            entry() / "a/added.jpg",
            f"cache/datasets/photos-{hexadecimal}/a.jpg",
            f"cache/datasets/photos-{hexadecimal}.lock",
            f"cache/features/mine-{hexadecimal}/{hexadecimal}-1.chunk",
        )
    }
    put(entry() / "a/b", "damaged")
    assert (entry() / "a/b").read_text() == "b"
    put(cache_folder.free_folder("compiled", "jax", 1) / "code", "code")
    cli("cache", "--clear")
    assert {path.absolute() for path in contents("cache")} == mine


def test_a_second_run_or_sweep_cant_share_a_folder(photos, cli):
    with run_folder.locked(Path("busy")):
        for arguments in (["hydra.run.dir=busy"], ["-m", "seed=0,1", "hydra.sweep.dir=busy"]):
            error = cli("train", f"data.path={photos}", *arguments, fails=True).err
            assert "is writing to" in error
    assert not list(Path("busy").iterdir())


def test_a_rerun_spares_what_was_added_to_an_interrupted_run(run, photos, cli):
    Path("copied").mkdir()
    shutil.copy(run.folder / "config.yaml", "copied")
    put("copied/labels.txt", "mine")
    cli("train", f"data.path={photos}", "hydra.run.dir=copied", fails=True)

    shutil.copytree(run.folder, "stopped", ignore=shutil.ignore_patterns("metrics.json"))
    notes, edited = (
        put("stopped/tensorboard/notes.txt", "mine"),
        put("stopped/suspects.csv", "mine"),
    )
    again = ("train", f"data.path={photos}", "hydra.run.dir=stopped", *QUICK)
    assert "already holds suspects.csv" in cli(*again, fails=True).err
    edited.unlink()
    cli(*again)
    assert notes.exists() and len(list(Path("stopped/tensorboard").glob("events*"))) == 1
    assert Path("copied/labels.txt").read_text() == "mine"


@pytest.mark.parametrize("place", ["own", "own/roses", "own/roses/run"])
def test_a_run_inside_the_data_hides_nothing_and_adds_nothing(run, photos, place):
    shutil.copytree(photos, "own")
    shutil.copytree(run.folder, place, dirs_exist_ok=True)
    assert labelled("own") == labelled(photos)


def test_errors_in_the_audit_dashboards_and_report_dont_cost_the_model(
    run, photos, cli, monkeypatch
):
    def fail(*_, **__):
        raise MemoryError("no room")

    monkeypatch.setattr(recorder, "find_suspects", fail)
    monkeypatch.setattr(Dashboard, "_write", fail)
    assert "without the audit" in cli("train", f"data.path={photos}", "hydra.run.dir=a", *QUICK).err
    assert set(metrics("a")["failed"]) == {"audit", "dashboards"}
    assert "the audit failed" in Path("a/report.html").read_text()
    monkeypatch.setattr(recorder.page, "render", fail)
    assert "report.html" not in cli("train", f"data.path={photos}", "hydra.run.dir=b", *QUICK).out
    assert flowers.load("b").predict(photos / "roses/0.jpg")[0].predicted == "roses"
