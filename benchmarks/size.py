"""Ten times the photos: time and memory at 36,700 uncached images against 3,670."""

from harness import FLOWERS, PHOTO_COUNT, filled_up, machine, parser, timed, verdict, workspace


def main() -> None:
    original = parser(__doc__).parse_args().photos
    print(machine())
    timings = []
    for number in (PHOTO_COUNT, 10 * PHOTO_COUNT):
        with workspace() as folder:
            photos = filled_up(original, folder / "photos", number)
            arguments = (f"data.path={photos}", f"hydra.run.dir={folder / 'run'}", "device=cpu")
            timings.append(timed(*FLOWERS, "train", *arguments, cache=folder / "cache"))
            print(f"{number:6,} images {timings[-1]}", flush=True)
    verdict("Time, large over small", timings[1].seconds / timings[0].seconds, at_most=11)
    verdict("Peak GB", timings[1].gigabytes, at_most=2.5)


if __name__ == "__main__":
    main()
