"""What each command does with its parsed options."""

import sys
from argparse import Namespace

import pandas as pd

import gaszoo

_MOST_VIOLATIONS = 10


def _table(path: str, options: Namespace) -> pd.DataFrame:
    table = gaszoo.read_table(path, options.time, options.timezone, options.dayfirst)
    table.attrs["file"] = path
    return table


def _report(violations: pd.DataFrame) -> None:
    if len(violations):
        shown = violations.head(_MOST_VIOLATIONS).to_string(
            index=False, float_format="%.4g".__mod__
        )
        print(
            f"{len(violations)} limits crossed or flows curtailed, earliest first:\n{shown}",
            file=sys.stderr,
        )


def demo(options: Namespace) -> None:
    from gaszoo.cli.demo import run_demo

    run_demo(options.output)


def simulate(options: Namespace) -> None:
    network = gaszoo.read_network(options.network)
    chosen = {name: getattr(options, name) for name in ("cell_km", "step_s")}
    states = gaszoo.simulate(
        network,
        _table(options.schedule, options),
        state=_table(options.state, options) if options.state else None,
        **{name: value for name, value in chosen.items() if value is not None},
    )
    gaszoo.write_table(states, options.output)
    _report(gaszoo.find_violations(network, states))


def plan(options: Namespace) -> None:
    planned = gaszoo.plan_nomination(gaszoo.read_network(options.network), options.nomination)
    gaszoo.write_table(planned.schedule, options.output)
    print("\n".join(planned.notes))
    _report(planned.violations)


def forecast(options: Namespace) -> None:
    history = _table(options.history, options)
    future = _table(options.future, options) if options.future else None
    keywords = {"network": gaszoo.read_network(options.network)} if options.network else {}
    result = gaszoo.load(options.model).forecast(history, future, **keywords)
    gaszoo.write_table(result.point, options.output)
    if options.plot:
        result.plot(path=options.plot)
    _report(result.violations)
