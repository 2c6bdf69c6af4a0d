"""The `gaszoo` command. Parsing imports nothing heavy; each command imports what it needs."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from gaszoo.cli.options import TRAINER_COMMANDS, parser
from gaszoo.cli.outputs import guarding_files
from gaszoo.errors import InputError
from gaszoo.zoo.registry import models


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"warning: {message}", file=sys.stderr
            )
            _run(words)
    except InputError as error:
        sys.exit(f"gaszoo: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"gaszoo: {error.filename}: {error.strerror}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(words: list[str]) -> None:
    if words and words[0] in TRAINER_COMMANDS:
        import_module("gaszoo.cli.trainer").run_trainer(words)
        return
    options = parser().parse_args(words)
    if options.command == "list":
        _list_models()
        return
    with guarding_files(options):
        getattr(import_module("gaszoo.cli.commands"), options.command.replace("-", "_"))(options)


def _list_models() -> None:
    summaries = {name: entry.summary for name, entry in models().items()}
    if catalogue := os.environ.get("GASZOO_CATALOGUE"):
        try:
            listed = import_module("gaszoo.zoo.download").read_catalogue(catalogue)
            summaries |= {name: entry["summary"] for name, entry in listed.items()}
        except InputError as error:
            warnings.warn(f"{error}; only the installed models are listed", stacklevel=2)
    print("\n".join(f"{name:<21} {summary}" for name, summary in summaries.items()))
