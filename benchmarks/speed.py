"""Time and peak memory of every command and call, with every source, beside the alternative."""

import shutil
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import flowers
from benchmarks import inputs
from benchmarks.bench import Bench, report
from benchmarks.harness import FLOWERS, Timing, machine, timed, verdict, workspace
from flowers.model.formats import FORMATS
from flowers.system.framework import load_keras

REPEATS = 3
SMALL = "model=mobilenet_v3"
"""With the fastest backbone, the cost of a source shows most."""
HEADLINE_TARGETS = {"openvino": 1.5, "timm": 2, "keras": 2.5}
EPOCH = "for _ in flowers.dataset(given[0], shuffle=True): pass"


def middle(measure: Callable[[], Timing]) -> Timing:
    return sorted((measure() for _ in range(REPEATS)), key=lambda one: one.seconds)[REPEATS // 2]


def headline(bench: Bench) -> None:
    """flowers and the peers take turns, and each ratio is the median of those pairs."""
    ratios = {name: [] for name in bench.peers}
    for _ in range(REPEATS):
        own = bench.train(bench.photos)
        report("train 3,670", own)
        for name, found in ratios.items():
            found.append(report(f"train 3,670 | {name}", own, bench.recipe(name, bench.photos)))
    for name, found in ratios.items():
        verdict(f"Speed over {name}", median(found), at_least=HEADLINE_TARGETS[name])
    verdict("Peak GB", own.gigabytes, at_most=2)
    predicting = bench.flowers("predict", bench.last_run, bench.photos)
    report("predict 3,670", predicting)
    verdict("Predicting over training", predicting.seconds / own.seconds, at_most=1)


def start_up(bench: Bench) -> None:
    bench.train(bench.photos, cached=True)
    photo, run = next(bench.photos.glob("*/*")), bench.last_run
    unit = middle(lambda: timed(sys.executable, "-c", "import keras"))
    report("import keras", unit)
    for job, most, measure in (
        ("--help", 0.2, lambda: bench.flowers("--help")),
        ("train --help", 0.2, lambda: bench.flowers("train", "--help")),
        ("a config error", 0.2, lambda: timed(*FLOWERS, "train", "train.epochs=0", fails=True)),
        ("cache", 0.2, lambda: bench.flowers("cache")),
        ("inspect 3,670", 0.5, lambda: bench.flowers("inspect", bench.photos)),
        ("predict one photo", 0.3, lambda: bench.flowers("predict", run, photo)),
        ("train 3,670, cached", 2.5, lambda: bench.train(bench.photos, cached=True)),
    ):
        own = middle(measure)
        verdict(f"{job:21} {own}, in imports of Keras", own.seconds / unit.seconds, at_most=most)


def avx2(bench: Bench) -> None:
    """oneDNN, which does the engine's arithmetic, can be held to an older instruction set."""
    few, some = (inputs.filled_up(bench.originals, bench.new(), number) for number in (30, 400))
    timings = []
    for precision in ("auto", "float32"):
        for data in (few, some):  # The first converts the engine.
            timing = bench.train(data, f"model.precision={precision}", ONEDNN_MAX_CPU_ISA="AVX2")
        timings.append(timing)
    verdict("Int8 over float32", report("train 400 on AVX2 | float32", *timings), at_least=1)


def sources(bench: Bench) -> None:
    for number in (30, 1000):
        folder = inputs.filled_up(bench.originals, bench.new(), number)
        forms = {"directory": folder, "csv": inputs.table_of(folder)}
        for name, suffix in (("tfrecord", ""), ("npz", ".npz"), ("bundle", ".npy")):
            forms[name] = bench.new(suffix)
            bench.flowers("convert", folder, forms[name], "--to", "npy" if suffix else name)
        for name, data in forms.items():
            every_command(bench, f"{number:,} as {name}", data, is_directory=data == folder)


def published(bench: Bench) -> None:
    """The forms that no peer's recipe reads, each beside the same images in a folder."""
    for number in (30, 1000):
        folder = inputs.filled_up(bench.originals, bench.new(), number)
        bench.train(folder, SMALL)
        with inputs.served(folder) as url:
            forms = {
                "Parquet": inputs.parquet_of(folder),
                "WebDataset": inputs.webdataset_of(folder),
                "xlsx": inputs.workbook_of(folder),
                "a list of paths": f"[{','.join(map(str, sorted(folder.iterdir())))}]",
                "a URL": url,
            }
            for name, data in forms.items():
                usual, usual_run = bench.train(folder, SMALL), bench.last_run
                own = bench.train(data, SMALL)
                ratio = report(f"train {number:,} as {name} | a folder", own, usual)
                verdict("Time over a folder's", 1 / ratio, at_most=1.2)
                for command, runs in (
                    ("inspect", ((), ())),
                    ("evaluate", ((bench.last_run,), (usual_run,))),
                ):
                    own, usual = (
                        bench.flowers(command, *run, one)
                        for run, one in zip(runs, (data, folder), strict=True)
                    )
                    report(f"{command} {number:,} as {name} | a folder", own, usual)


def shapes(bench: Bench) -> None:
    large = inputs.twelve_megapixels(bench.originals, bench.new(), 200)
    own = every_command(bench, "200 of 12 megapixels", large)
    ratio = report("train 200 of 12 megapixels | timm", own, bench.recipe("timm", large))
    verdict("Speed over timm", ratio, at_least=3)
    every_command(bench, "1,000 PNGs of 32x32", inputs.icons(bench.originals, bench.new(), 1000))
    every_command(bench, "200 classes", inputs.many_classes(bench.originals, bench.new(), 200, 5))
    shards = inputs.tiny_shards(bench.originals, bench.new(), 1000)
    every_command(bench, "1,000 tiny shards", shards, is_directory=False)


def every_command(bench: Bench, title: str, data: Path, is_directory: bool = True) -> Timing:
    """Returns the time of training. Evaluating follows it, and so finds its features cached."""
    training = bench.train(data)
    report(f"train {title}", training, bench.recipe("openvino", data))
    report(f"evaluate {title}", bench.flowers("evaluate", bench.last_run, data))
    report(f"predict {title}", bench.flowers("predict", bench.last_run, data))
    report(f"inspect {title}", bench.flowers("inspect", data), bench.usual_way("inspect", data))
    own = bench.flowers("convert", data, bench.new(".npz"), "--to", "npy")
    report(f"convert {title}", own, bench.usual_way("to_npz", data, bench.folder / "peer"))
    peer = bench.usual_way("dataset", data) if is_directory else None
    report(f"flowers.dataset {title}", bench.python(EPOCH, data), peer)
    return training


def models(bench: Bench) -> None:
    data = inputs.filled_up(bench.originals, bench.new(), 300)
    bench.forget_features()
    run = bench.new()
    own = bench.python("flowers.train(given[0], device='cpu', output=given[1])", data, run)
    report("flowers.train 300", own, bench.recipe("openvino", data))
    for title, given in (("one photo", next(data.glob("*/*"))), ("300", data)):
        own = bench.python("flowers.load(given[0]).predict(given[1])", run, given)
        peer = bench.usual_way("predict", run / "model.keras", given)
        report(f"flowers.load, predict {title}", own, peer)
    for kind, form in FORMATS.items():
        if kind != "onnx" or find_spec("tf2onnx"):
            own = bench.flowers("export", run, "--to", kind, "--output", bench.new(form.suffix))
            peer = bench.usual_way("export", run / "model.keras", kind, bench.new(form.suffix))
            report(f"export to {kind}", own, peer)


def data(bench: Bench) -> None:
    for form, name in (("npy", "own.npz"), ("tfrecord", "own")):
        command = ("convert", bench.photos, bench.folder / name, "--to", form, "--force")
        job = ("to_npz" if form == "npy" else "to_tfrecord", bench.photos, bench.folder / "peer")
        own = middle(lambda command=command: bench.flowers(*command))
        peer = middle(lambda job=job: bench.usual_way(*job)) if bench.with_peers else None
        verdict("Speed over the loop", report(f"convert 3,670 to {form}", own, peer), at_least=2)
    for number in (100, 200_000):
        code = (
            f"examples = ({{'id': n, 'weights': [0.5] * 8}} for n in range({number}))\n"
            "for _ in flowers.records.read(flowers.records.write(given[0], examples)[0]): pass"
        )
        own, peer = bench.python(code, bench.new()), bench.usual_way("records", bench.new(), number)
        report(f"flowers.records, write and read {number:,}", own, peer)

    def epoch(open_data: Callable[[], object]) -> float:
        start = time.perf_counter()
        for _ in open_data():
            pass
        return time.perf_counter() - start

    usual = load_keras().utils.image_dataset_from_directory
    own_seconds, peer_seconds = (
        median(epoch(open_data) for _ in range(REPEATS))
        for open_data in (
            lambda: flowers.dataset(bench.photos, shuffle=True),
            lambda: usual(bench.photos, image_size=(299, 299), verbose=False),
        )
    )
    times = f"{own_seconds:.1f} s against {peer_seconds:.1f} s"
    verdict(f"flowers.dataset, once imported ({times})", peer_seconds / own_seconds, at_least=1)


def size(bench: Bench) -> None:
    large = inputs.filled_up(bench.originals, bench.new(), 10 * inputs.PHOTO_COUNT)
    usual, own = bench.train(bench.photos), bench.train(large)
    report("train 36,700", own, bench.recipe("openvino", large))
    verdict(f"Time over 3,670 ({usual.seconds:.1f} s)", own.seconds / usual.seconds, at_most=11)
    verdict("Peak GB", own.gigabytes, at_most=2.5)
    report("train 36,700, cached", bench.train(large, cached=True))
    report("evaluate 36,700", bench.flowers("evaluate", bench.last_run, large))
    report("inspect 36,700", bench.flowers("inspect", large), bench.usual_way("inspect", large))
    own = bench.flowers("convert", large, bench.new(), "--to", "tfrecord")
    report("convert 36,700", own, bench.usual_way("to_tfrecord", large, bench.folder / "peer"))
    shutil.rmtree(large)


PARTS = {
    part.__name__: part
    for part in (headline, start_up, avx2, sources, published, shapes, models, data, size)
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", default=list(PARTS), choices=PARTS)
    peers = list(HEADLINE_TARGETS)
    parser.add_argument("--peers", nargs="*", default=peers, choices=peers, help="or none")


def main(options: Namespace) -> None:
    print(machine())
    with workspace() as folder:
        bench = Bench(options.photos.absolute(), folder, options.peers)
        for name in options.only:
            print(f"\n{name}", flush=True)
            PARTS[name](bench)
