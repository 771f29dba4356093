"""`flowers cache`: what is stored, and clearing it."""

from argparse import ArgumentParser, Namespace

from flowers.system import console

PURPOSE = "Show what the cache holds, or clear it."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove all that flowers put there")


def run(options: Namespace) -> None:
    from flowers.system import cache_folder

    root, entries = cache_folder.cache_root(), cache_folder.cache_entries()
    sizes = {entry: sum(path.lstat().st_size for path in files) for entry, files in entries.items()}
    total = _size(sum(sizes.values()))
    if options.clear:
        cache_folder.clear(entries)
        console.show(f"Cleared {total} from {root}.")
    elif not entries:
        console.show(f"The cache, {root}, is empty.")
    else:
        rows = [(entry.relative_to(root), _size(size)) for entry, size in sizes.items()]
        console.show(f"{root}\n{console.columns([*rows, ('total', total)])}")
        console.show("All of it can be rebuilt. `flowers cache --clear` removes it.")


def _size(number: int) -> str:
    return f"{number / 1e9:.2f} GB" if number >= 1e9 else f"{number / 1e6:.1f} MB"
