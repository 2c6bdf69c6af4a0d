"""The `gaszoo` command. Parsing imports nothing heavy; each command imports what it needs."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

import gaszoo
from gaszoo.errors import InputError
from gaszoo.zoo.registry import MODELS

_TRAINER_COMMANDS = {
    "fit": "train a model from a recipe (--config RECIPE)",
    "validate": "score a model on a recipe's validation data",
    "test": "score a model on a recipe's test data",
    "predict": "run a model over a recipe's test data",
}
_NETWORK_HELP = "a folder of tables, or a GasLib .net file"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("gaszoo", description=gaszoo.__doc__)
    parser.add_argument("--version", action="version", version=gaszoo.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, output: str = "", tables: bool = False
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if output:
            sub.add_argument("--output", required=True, help=output)
        if tables:
            sub.add_argument(
                "--timezone", help="places times without an offset, as in Europe/Paris"
            )
            sub.add_argument("--time", help="the name of the time column")
            sub.add_argument(
                "--dayfirst", action=argparse.BooleanOptionalAction, help="how to read 01/02/2026"
            )
        return sub

    demo = command("demo", "forecast a compressor trip on a built-in network, with a picture")
    demo.add_argument("--output", default="gaszoo-demo.png", help="the picture (%(default)s)")
    command("list", "list the pretrained models")

    table = "the table to write: .csv, .xlsx or .parquet"
    simulate = command("simulate", "simulate a schedule of commands", table, tables=True)
    simulate.add_argument("network", help=_NETWORK_HELP)
    simulate.add_argument("schedule", help="a table of commands")
    simulate.add_argument("--cell-km", type=float, help="the longest cell (2)")
    simulate.add_argument("--step-s", type=float, help="the longest time step (60)")
    simulate.add_argument("--state", help="a table with the state at the schedule's first time")

    plan = command("plan", "turn a GasLib nomination into a schedule that runs", table)
    plan.add_argument("network", help=_NETWORK_HELP)
    plan.add_argument("nomination", help="a GasLib .scn file")

    forecast = command("forecast", "forecast with a pretrained or saved model", table, tables=True)
    forecast.add_argument("model", help="a name from `gaszoo list`, or a folder")
    forecast.add_argument("--history", required=True, help="a table of what has been seen")
    forecast.add_argument("--future", help="a table of the times to forecast and their commands")
    forecast.add_argument("--network", help=_NETWORK_HELP)
    forecast.add_argument("--plot", help="also draw the forecast to this picture")

    for name, summary in _TRAINER_COMMANDS.items():
        command(name, summary)
    return parser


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
    except KeyboardInterrupt:
        sys.exit(130)


def _run(words: list[str]) -> None:
    if words and words[0] in _TRAINER_COMMANDS:
        import_module("gaszoo.cli.trainer").run_trainer(words)
        return
    options = _parser().parse_args(words)
    if options.command == "list":
        for name, entry in MODELS.items():
            print(f"{name:<22}{entry.summary}")
    else:
        getattr(import_module("gaszoo.cli.commands"), options.command)(options)
