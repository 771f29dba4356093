"""From 3,670 uncached JPEGs to a saved model, whole process, beside the peers."""

import json

from harness import (
    FLOWERS,
    PEERS,
    filled_up,
    machine,
    parser,
    peers_python,
    timed,
    verdict,
    workspace,
)

TARGETS = {"timm": 2, "keras": 2.5, "openvino": 1.5}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--peers", nargs="*", default=list(TARGETS), choices=TARGETS)
    options = arguments.parse_args()
    python = peers_python() if options.peers else None
    print(machine())
    with workspace() as folder:
        photos, cache = filled_up(options.photos, folder / "photos"), folder / "cache"
        train = (*FLOWERS, "train", f"data.path={photos}", "device=cpu")
        first = timed(*train, f"hydra.run.dir={folder / 'first'}", cache=cache)
        second = timed(*train, f"hydra.run.dir={folder / 'second'}", cache=cache)
        print(f"flowers            {first}\nflowers, again     {second}")
        verdict("Peak GB", first.gigabytes, at_most=2)
        verdict("Second run over first", second.seconds / first.seconds, at_most=0.25)
        metrics = json.loads((folder / "second" / "metrics.json").read_text())
        verdict("Features computed again", metrics["features"]["computed"], at_most=0)

        weights = next(cache.glob("weights/inception*/model.safetensors"))
        for name in options.peers:
            recipe = (python, PEERS / f"{name}_recipe.py")
            if name == "openvino":
                timed(*recipe, weights, folder / name)
            peer = timed(*recipe, photos, weights, folder / name)
            print(f"{name + ' recipe':18} {peer}")
            verdict(f"Speed over {name}", peer.seconds / first.seconds, at_least=TARGETS[name])


if __name__ == "__main__":
    main()
