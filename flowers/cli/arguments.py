"""Arguments that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError

DATA_AND_SPLIT_EXAMPLE = "data.labels=names.txt or split.seed=1"


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")


def mention_settings(parser: ArgumentParser, example: str) -> None:
    parser.epilog = f"It also takes settings, such as {example}."


def whole_number(text: str, lowest: int = 0) -> int:
    if not text.isdecimal() or int(text) < lowest:
        raise ArgumentTypeError(f"must be a whole number from {lowest} up, not {text}")
    return int(text)


def positive_number(text: str) -> int:
    return whole_number(text, lowest=1)


def paths(text: str) -> list[str]:
    """One path, or several as data.path takes them: [a,b]."""
    if not text.startswith("["):
        return [text]
    from flowers.config import composing
    from flowers.config.overrides import quote_typed

    return composing.settings_of(composing.compose([quote_typed(f"data.path={text}")])).data.paths
