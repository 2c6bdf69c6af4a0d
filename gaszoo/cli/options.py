"""Every command's options."""

import math
from argparse import ArgumentParser, BooleanOptionalAction, _ActionsContainer

import gaszoo
from gaszoo.cli import dispatch

TRAINER_COMMANDS = {
    "fit": "train a model from a recipe (--config RECIPE)",
    "validate": "score a model on a recipe's validation data",
    "test": "score a model on a recipe's test data",
    "predict": "run a model over a recipe's test data",
}
PAPERS = ("surrogate", "calorific", "demand", "load")
_NETWORK = "a folder or workbook of tables, or a GasLib, pandapipes, morgen or MATGAS file"
_TABLE = "the table to write: .csv, .xlsx or .parquet"
_FOLDER = "the folder to write to"
_DATA = ("--data", "--history", "--record")
_MODEL = "a name from `gaszoo list`, a folder or an address"


def _table_options(command: ArgumentParser) -> None:
    group = command.add_argument_group("reading tables")
    group.add_argument("--timezone", help="places times without an offset, as in Europe/Paris")
    group.add_argument("--time", help="the name of the time column")
    group.add_argument("--dayfirst", action=BooleanOptionalAction, help="how to read 01/02/2026")
    group.add_argument("--decimal", choices=(".", ","), help="how to read 1.234")
    group.add_argument("--sheet", help="of a workbook, if not the first")
    group.add_argument("--tag", help="the column of tags in a long table, or several: A,B")
    group.add_argument("--value", help="its column of values")
    group.add_argument("--tags", help="a file of pairs: your tag or column, and our name for it")
    group.add_argument(
        "--duplicates", choices=("first", "last", "mean"), help="of rows at one time"
    )
    group.add_argument("--step", help="gather rows into steps of this length, as in 5min")


def _model_options(command: ArgumentParser) -> None:
    command.add_argument("model", help=_MODEL)
    command.add_argument("--network", help=_NETWORK)
    _table_options(command)


def _demand_options(command: ArgumentParser, forecasts: bool = True) -> None:
    group = command.add_argument_group("demand and load")
    group.add_argument("--country", help="sets the holidays, as in FR or CA-SK")
    group.add_argument(
        "--target", nargs="+", help="the columns to forecast, if their names do not say"
    )
    group.add_argument(
        "--columns", nargs="+", help="the drivers to use, or renamings such as Temp=temperature_c"
    )
    group.add_argument("--start-hour", type=float, help="of the gas day, local time (6)")
    if forecasts:
        _weather_options(group, "forecast")
        group.add_argument(
            "--capacity", nargs="+", help="the most that users take, as in plant=400"
        )


def _weather_options(group: _ActionsContainer, default: str) -> None:
    group.add_argument(
        "--weather",
        choices=("forecast", "observed"),
        help=f"allow for the error of a forecast, or take it as exact ({default})",
    )
    group.add_argument("--weather-archive", help="a table of past forecasts, with their `issued`")


def _forecast_options(command: ArgumentParser, picture: str) -> None:
    _model_options(command)
    command.add_argument("--history", required=True, help="a table of what has been seen")
    command.add_argument(
        "--future", help="a table of the times to forecast, and what is known then"
    )
    if picture:
        command.add_argument("--plot", help=f"also draw {picture} to this picture")


def parser() -> ArgumentParser:
    main = ArgumentParser("gaszoo", description=gaszoo.__doc__)
    main.add_argument("--version", action="version", version=gaszoo.__version__)
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, output: str = "") -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if output:
            sub.add_argument("--output", required=True, help=output)
        return sub

    sub = command("demo", "find a hidden compressor trip and forecast it, with a picture")
    sub.add_argument("--output", default="gaszoo-demo.png", help="the picture (%(default)s)")
    command("list", "list the pretrained models")

    sub = command("simulate", "simulate a schedule of commands", _TABLE)
    sub.add_argument("network", help=_NETWORK)
    sub.add_argument("schedule", nargs="?", help="a table of commands; by default the file's own")
    sub.add_argument("--cell-km", type=float, help="the longest cell (2)")
    sub.add_argument("--step-s", type=float, help="the longest time step (60)")
    sub.add_argument("--state", help="a table with the state at the schedule's first time")
    _table_options(sub)

    sub = command("convert", "write a network or a table in our own form", "a folder or a file")
    sub.add_argument("path", help="a network or a table")
    _table_options(sub)
    sub = command("check", "summarise a network or a table, and list what looks wrong")
    sub.add_argument("path", help="a network or a table")
    sub.add_argument("--network", help="also hold the table against this network")
    sub.add_argument("--plot", help="draw it to this picture")
    _table_options(sub)

    sub = command("compressors", "list each station's speed, power, fuel and margins", _TABLE)
    sub.add_argument("network", help=_NETWORK)
    sub.add_argument("states", help="a table of pressures and flows, simulated or measured")
    sub.add_argument("--plot", help="also draw a station's points on its map to this picture")
    sub.add_argument("--station", help="the one to draw; by default that which works hardest")
    _table_options(sub)

    sub = command("plan", "turn a nomination into a schedule that runs", _TABLE)
    sub.add_argument("network", help=_NETWORK)
    sub.add_argument("nomination", help="a table of flows by node, or a GasLib .scn file")
    sub.add_argument("--flow-unit", help="of a .scn file's flows that state none (m_cube_per_s)")

    sub = command("forecast", "forecast with a pretrained or saved model", _TABLE)
    _forecast_options(sub, "the forecast")
    _demand_options(sub)
    sub.add_argument(
        "--quantiles", type=float, nargs="+", default=[], help="also write these, as OUTPUT-q0.95"
    )

    sub = command("finetune", "fit a model to your own data", "the folder to save the model in")
    _model_options(sub)
    sub.add_argument("--data", help="a table of measurements; without it, simulated scenarios")
    _demand_options(sub)
    sub.add_argument("--steps", type=int, help="how many steps to optimise for")
    sub.add_argument("--calibration", help="start from what this tuned model knows of the network")

    sub = command("reconstruct", "complete a SCADA record by simulation", _TABLE)
    _model_options(sub)
    sub.add_argument("--data", required=True, help="a table of commands and measurements")

    sub = command("what-if", "forecast many schedules and rank them", _TABLE)
    _model_options(sub)
    sub.add_argument("--history", required=True, help="a table of what has been seen")
    sub.add_argument("--schedules", required=True, nargs="+", help="tables of future commands")
    sub.add_argument("--rank-by", choices=("margin", "linepack", "energy"), default="margin")
    sub.add_argument("--plot", help="also draw the best schedule's map to this picture")

    sub = command("optimize", "the cheapest schedule that keeps every limit", _TABLE)
    _forecast_options(sub, "the plan and the schedule")
    dispatch.add_options(sub)

    sub = command("headroom", "whether a plan fits, and how much more each user can take", _TABLE)
    _forecast_options(sub, "")
    sub.add_argument("--elements", nargs="+", help="the users and sources to report, if not all")
    sub.add_argument("--outages", nargs="*", help="the units to lose in turn, if not all in use")
    sub.add_argument(
        "--probability", type=float, default=0.95, help="of keeping each limit (%(default)s)"
    )

    sub = command("warn", "list which nodes cross a pressure limit, and when", _TABLE)
    _forecast_options(sub, "a map of the network")
    sub = command("gate", "the surrogate's shares of history and commands", _TABLE)
    _forecast_options(sub, "a heat map")

    sub = command("diagnose", "find leaks, bad meters and equipment that is not as logged")
    _model_options(sub)
    sub.add_argument(*_DATA, required=True, help="a table of commands and measurements")
    sub.add_argument("--output", help=f"the findings, as {_TABLE}")
    sub.add_argument("--plot", help="also draw them on a map, to this picture")
    sub.add_argument("--report", help="also write an HTML page, with each meter beside the model")
    sub.add_argument("--detectable", help="also write each node's smallest detectable leak")

    sub = command("watch", "follow SCADA exports, and keep a status page up to date", _FOLDER)
    _model_options(sub)
    sub.add_argument(*_DATA, required=True, help="a file that grows, or a folder of exports")
    sub.add_argument("--future", help="a table of planned commands, read again when it changes")
    sub.add_argument("--hours", type=float, default=6, help="how far ahead to forecast (6)")
    sub.add_argument("--every", type=float, default=30, help="seconds between cycles (30)")
    sub.add_argument("--once", action="store_true", help="run one cycle, and exit")

    sub = command("linepack", "the gas in the pipes, in all, usable and by pressure zone")
    sub.add_argument("network", help=_NETWORK)
    sub.add_argument("states", help="a table with every node's pressure; its last row is printed")
    sub.add_argument("--unit", default="t", help="of mass, volume or energy, as in ksm3 or gwh (t)")
    sub.add_argument("--output", help=f"line pack at every row, as {_TABLE}")
    _table_options(sub)

    sub = command("meter", "energy per gas day, sources' shares and off-specification gas", _FOLDER)
    _forecast_options(sub, "")
    sub.add_argument(
        "--low", type=float, default=-math.inf, help="the lowest calorific value allowed"
    )
    sub.add_argument("--high", type=float, default=math.inf, help="the highest")
    sub.add_argument("--start-hour", type=float, default=6, help="of the gas day, local time (6)")

    sub = command("assess", "whether a network can serve the coming demand", _FOLDER)
    sub.add_argument("network", help=_NETWORK)
    sub.add_argument("--history", required=True, help="a table of hourly demand")
    sub.add_argument("--future", help="a weather forecast")
    sub.add_argument("--model", default="demand-72h", help=f"{_MODEL} (%(default)s)")
    sub.add_argument("--schedule", help="a table whose last commands say how the network is run")
    sub.add_argument("--scenarios", type=int, default=10_000, help="how many to draw (%(default)s)")
    sub.add_argument("--out-of-service", nargs="+", default=[], help="ids of sources or links")
    _table_options(sub)
    _demand_options(sub)

    sub = command("backtest", "score a demand or load model on your own table")
    _model_options(sub)
    _demand_options(sub, forecasts=False)
    sub.add_argument("--data", required=True, help="a table of demand and weather")
    sub.add_argument(
        "--start", help="the first day to score; by default after any tuning, or the last fifth"
    )
    _weather_options(sub, "observed")
    sub.add_argument(
        "--no-weather", action="store_true", help="withhold the weather after each origin"
    )
    sub.add_argument("--by", choices=("lead", "series", "origin", "heating"))
    sub.add_argument("--output", help=_TABLE)

    sub = command("totals", "forecast demand by gas day, for users, groups and all", _TABLE)
    _forecast_options(sub, "the totals")
    _demand_options(sub)
    sub.add_argument("--group", nargs="+", default=[], help="groups of users, as in north=a,b")
    sub.add_argument("--by", choices=("gas_day", "row"), default="gas_day")
    sub.add_argument(
        "--quantiles", type=float, nargs="+", default=[], help="also write these, as OUTPUT-q0.95"
    )

    sub = command("peak", "the 1-in-20 peak day and the load-duration curve", _FOLDER)
    sub.add_argument("--history", required=True, help="400 days or more of demand and temperature")
    sub.add_argument("--winters", help="past years' temperatures; by default the history's")
    sub.add_argument("--one-in", type=float, default=20, help="years, for a severe day (20)")
    _table_options(sub)
    _demand_options(sub, forecasts=False)

    sub = command("explain", "split a demand or load forecast into named effects", _FOLDER)
    _forecast_options(sub, "")
    _demand_options(sub)

    sub = command("publish", "prepare a model or a checkpoint for hosting", _FOLDER)
    sub.add_argument("model", help=f"{_MODEL}, or a .ckpt file")
    sub.add_argument("--half", action="store_true", help="store the matrices in half precision")
    sub = command("catalogue", "write models as a catalogue that a web server can host", _FOLDER)
    sub.add_argument("models", nargs="*", help="each MODEL or NAME=MODEL; by default our own eight")

    sub = command("reproduce", "rebuild a paper's tables and figures", _FOLDER)
    sub.add_argument("paper", choices=PAPERS)
    sub.add_argument("--tables", help="a YAML file that lists measured demand tables")
    sub.add_argument("--size", choices=("tiny", "default", "long", "full"), default="default")
    sub.add_argument("--seed", type=int, help="of the weights and the order of batches")

    for name, summary in TRAINER_COMMANDS.items():
        command(name, summary)
    return main
