"""Converting and streaming 3,670 photos, beside the usual loops. Each time is the best of three."""

import sys
import tempfile
import time
from pathlib import Path

from harness import FLOWERS, PEERS, ROOT, filled_up, machine, parser, timed, verdict

import flowers
from flowers.framework import load_keras

REPEATS = 3


def one_epoch(make_dataset) -> float:
    """Opening the data counts too."""
    start = time.perf_counter()
    for _ in make_dataset():
        pass
    return time.perf_counter() - start


def compare(title: str, own, peer, target: float) -> None:
    own_times, peer_times = zip(*((own(), peer()) for _ in range(REPEATS)), strict=True)
    times = f"{min(own_times):.1f} s against {min(peer_times):.1f} s"
    verdict(f"{title} ({times})", min(peer_times) / min(own_times), at_least=target)


def main() -> None:
    original = parser(__doc__).parse_args().photos
    print(machine())
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        folder = Path(name)
        photos = filled_up(original, folder / "photos")
        for form, own in (
            ("npz", ("own.npz", "--to", "npy")),
            ("tfrecord", ("own", "--to", "tfrecord")),
        ):
            convert = (*FLOWERS, "convert", photos, folder / own[0], *own[1:], "--force")
            loop = (sys.executable, PEERS / "data_loops.py", form, photos, folder / "peer")
            compare(
                f"To {form}",
                lambda command=convert: timed(*command).seconds,
                lambda command=loop: timed(*command).seconds,
                target=2,
            )
        keras_dataset = load_keras().utils.image_dataset_from_directory
        compare(
            "flowers.dataset",
            lambda: one_epoch(lambda: flowers.dataset(photos, shuffle=True)),
            lambda: one_epoch(lambda: keras_dataset(photos, image_size=(299, 299), verbose=False)),
            target=1,
        )


if __name__ == "__main__":
    main()
