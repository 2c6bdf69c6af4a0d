"""What each command does with its parsed options."""

import sys
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

import gaszoo
from gaszoo.cli import dispatch
from gaszoo.cli.outputs import quantile_path, schedule_path
from gaszoo.formats.read import is_network
from gaszoo.intake.account import summary
from gaszoo.network.network import require_network

_MOST_ROWS = 10


def _reading(options: Namespace) -> dict[str, Any]:
    names = (
        "time",
        "timezone",
        "dayfirst",
        "decimal",
        "sheet",
        "tag",
        "value",
        "tags",
        "duplicates",
        "step",
    )
    return {name: getattr(options, name) for name in names}


def _table(path: str, options: Namespace) -> pd.DataFrame:
    table = gaszoo.read_table(path, **_reading(options))
    table.attrs["file"] = path
    return table


def _report(violations: pd.DataFrame) -> None:
    if len(violations):
        shown = violations.head(_MOST_ROWS).to_string(index=False, float_format="%.4g".__mod__)
        print(
            f"{len(violations)} limits crossed or flows curtailed, earliest first:\n{shown}",
            file=sys.stderr,
        )


def _account_for(inputs: pd.DataFrame) -> None:
    """Say what was read, and what was left out."""
    if len(inputs):
        print(summary(inputs), file=sys.stderr)


def demo(options: Namespace) -> None:
    from gaszoo.cli.demo import run_demo

    run_demo(options.output)


def simulate(options: Namespace) -> None:
    network, own = gaszoo.read_case(options.network)
    if not options.schedule and own is None:
        raise gaszoo.InputError(f"{options.network} holds no commands; give a SCHEDULE after it")
    chosen = {name: getattr(options, name) for name in ("cell_km", "step_s")}
    states = gaszoo.simulate(
        network,
        _table(options.schedule, options) if options.schedule else own,
        state=_table(options.state, options) if options.state else None,
        **{name: value for name, value in chosen.items() if value is not None},
    )
    _account_for(states.inputs)
    gaszoo.write_table(states, options.output)
    _report(gaszoo.find_violations(network, states))


def convert(options: Namespace) -> None:
    if not is_network(Path(options.path)):
        gaszoo.write_table(_table(options.path, options), options.output)
        return
    (network, schedule), output = gaszoo.read_case(options.path), Path(options.output)
    gaszoo.write_network(network, output)
    print(f"{network}: {output}")
    if schedule is not None:
        beside = schedule_path(options.output)
        gaszoo.write_table(schedule, beside)
        print(f"Its commands: {beside}")


def check(options: Namespace) -> None:
    subject = (
        gaszoo.read_network(options.path)
        if is_network(Path(options.path))
        else _table(options.path, options)
    )
    network = gaszoo.read_network(options.network) if options.network else None
    checked = gaszoo.check(subject, network, options.plot)
    if network is not None:
        _account_for(checked.inputs)
    print(checked)


def compressors(options: Namespace) -> None:
    found = gaszoo.compressors(
        gaszoo.read_network(options.network), _table(options.states, options)
    )
    if options.plot:
        found.plot(options.station, options.plot)
    gaszoo.write_table(found.table.reset_index("station"), options.output)
    print(found)


def plan(options: Namespace) -> None:
    network = gaszoo.read_network(options.network)
    planned = gaszoo.plan_nomination(network, options.nomination, flow_unit=options.flow_unit)
    gaszoo.write_table(planned.schedule, options.output)
    print("\n".join(planned.notes))
    _report(planned.violations)
    if len(planned.violations):
        sys.exit(f"gaszoo: the schedule in {options.output} crosses a stated limit")


def _keywords(options: Namespace, model: Any = None) -> dict[str, Any]:
    """The options that were given. Only the demand tasks take a calendar."""
    is_demand = options.command == "peak" or getattr(model, "task", None) in ("demand", "load")
    names = ["target", "country", "columns", "start_hour", "timezone"]
    names += ["weather", "weather_archive", "capacity"]
    given = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    if not is_demand:
        takes_target = options.command == "finetune" and model.task == "calorific"
        unused = given.keys() - {
            "timezone",
            "target" * takes_target,
            "start_hour" * (options.command == "meter"),
        }
        if unused:
            raise gaszoo.InputError(
                f"--{min(unused).replace('_', '-')} does not apply to {options.model}"
            )
        given = {name: given[name] for name in given.keys() & {"target"}}
    if any("=" in word for word in given.get("columns", ())):
        given["columns"] = {
            w.rpartition("=")[0] or w: w.rpartition("=")[2] for w in given["columns"]
        }
    if "capacity" in given:
        given["capacity"] = _pairs("--capacity", "NAME=NUMBER", given["capacity"], float)
    network = getattr(options, "network", None)
    return given | ({"network": gaszoo.read_network(network)} if network else {})


def _pairs(option: str, form: str, words: list[str], read: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return {name: read(value) for name, value in (word.split("=") for word in words)}
    except ValueError:
        raise gaszoo.InputError(f"{option} takes {form}, not {' '.join(words)}") from None


def _model(options: Namespace, *tasks: str) -> Any:
    model = gaszoo.load(options.model)
    if model.task not in tasks:
        raise gaszoo.InputError(
            f"{options.command} needs a {tasks[0]} model, and {options.model} is not one"
        )
    return model


def _inputs(options: Namespace) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    return _table(options.history, options), _table(
        options.future, options
    ) if options.future else None


def _show(table: pd.DataFrame, index: bool = True) -> None:
    print(table.head(_MOST_ROWS).to_string(index=index, float_format="%.4g".__mod__))


def forecast(options: Namespace) -> None:
    model = gaszoo.load(options.model)
    result = model.forecast(*_inputs(options), **_keywords(options, model))
    _write_forecast(result, options)
    for detail in getattr(result, "findings", {"detail": ()})["detail"]:
        print(f"Found: {detail}")


def totals(options: Namespace) -> None:
    groups = _pairs("--group", "NAME=USER,USER", options.group, lambda users: users.split(","))
    model = _model(options, "demand", "load")
    result = model.forecast(*_inputs(options), **_keywords(options, model))
    _write_forecast(result.totals(groups, options.by), options)


def _write_forecast(result: Any, options: Namespace) -> None:
    _account_for(result.inputs)
    output = Path(options.output)
    quantiles = {level: result.quantile(level) for level in options.quantiles}
    gaszoo.write_table(result.point, output)
    for level, table in quantiles.items():
        gaszoo.write_table(table, quantile_path(options.output, level))
    if options.plot:
        result.plot(path=options.plot)
    _report(result.violations)


def finetune(options: Namespace) -> None:
    data = _table(options.data, options) if options.data else None
    model = gaszoo.load(options.model)
    if options.calibration:
        calibrated = _model(options, "surrogate", "calorific")
        model = calibrated.with_calibration(gaszoo.load(options.calibration))
    tuned = gaszoo.finetune(model, data, steps=options.steps, **_keywords(options, model))
    if tuned.report is not None:
        _account_for(tuned.report.inputs)
    tuned.save(options.output)
    print(f"\nSaved the model to {options.output}")


def reconstruct(options: Namespace) -> None:
    record = _table(options.data, options)
    completed = _model(options, "surrogate").reconstruct(record, **_keywords(options))
    _account_for(completed.inputs)
    gaszoo.write_table(completed, options.output)


def what_if(options: Namespace) -> None:
    model, keywords = _model(options, "surrogate"), _keywords(options)
    history = _table(options.history, options)
    schedules = {path: _table(path, options) for path in options.schedules}
    ranked = gaszoo.what_if(model, history, schedules, rank_by=options.rank_by, **keywords)
    _account_for(ranked.inputs)
    gaszoo.write_table(ranked.reset_index(), options.output, index=False)
    _show(ranked)
    if options.plot:
        model.forecast(history, schedules[ranked.index[0]], **keywords).plot_map(options.plot)


def optimize(options: Namespace) -> None:
    keywords = dispatch.keywords(options) | _keywords(options)
    prices = _table(options.prices, options) if options.prices else None
    model = _model(options, "surrogate")
    best = gaszoo.optimize(model, *_inputs(options), prices=prices, **keywords)
    _account_for(best.inputs)
    gaszoo.write_table(best.schedule, options.output)
    if options.plot:
        best.plot(options.plot)
    print(best)
    if not best.feasible:
        sys.exit(f"gaszoo: the schedule in {options.output} does not keep every limit and demand")


def headroom(options: Namespace) -> None:
    chosen = {name: getattr(options, name) for name in ("elements", "outages", "probability")}
    model = _model(options, "surrogate")
    history, future = _inputs(options)
    table = gaszoo.headroom(model, history, future, **chosen, **_keywords(options))
    _account_for(table.inputs)
    gaszoo.write_table(table.reset_index(), options.output, index=False)
    print("\n".join(table.notes))
    least_first = table.sort_values("headroom_kg_s", kind="stable")
    _show(least_first.drop(columns=["headroom_kg_s", "plan_accepted"]))
    _report(table.violations)


def warn(options: Namespace) -> None:
    result = _model(options, "surrogate").forecast(*_inputs(options), **_keywords(options))
    _account_for(result.inputs)
    warnings = result.early_warning()
    gaszoo.write_table(warnings, options.output, index=False)
    hours = (result.horizon - result.history.index[-1]) / pd.Timedelta(hours=1)
    horizon = f"in the next {hours:.3g} h, up to {result.horizon}"
    limits = result.network.nodes[["min_pressure_bar", "max_pressure_bar"]]
    if len(warnings):
        print(f"Pressure limits that are crossed, or may be, {horizon}:")
        _show(warnings.drop(columns="checked_until"), index=False)
    elif limits.isna().all(axis=None):
        print(f"The network states no pressure limit, so none was checked {horizon}.")
    else:
        print(f"No node crosses a stated pressure limit {horizon}.")
    is_pressure = result.violations["kind"].isin(["below_min_pressure", "above_max_pressure"])
    _report(result.violations[~is_pressure])
    if options.plot:
        result.plot_map(options.plot)


def diagnose(options: Namespace) -> None:
    from gaszoo.cli.diagnosis import show_diagnosis

    monitor = gaszoo.Monitor(_model(options, "surrogate"), network=_network(options))
    monitor.update(_table(options.data, options))
    _account_for(monitor.inputs)
    show_diagnosis(monitor, options)


def watch(options: Namespace) -> None:
    gaszoo.watch(
        _model(options, "surrogate"),
        options.data,
        options.output,
        network=_network(options),
        future=options.future,
        hours=options.hours,
        every_s=options.every,
        once=options.once,
        report=lambda line: print(line, flush=True),
        **_reading(options),
    )


def _network(options: Namespace) -> "gaszoo.Network":
    return require_network(gaszoo.read_network(options.network) if options.network else None)


def linepack(options: Namespace) -> None:
    found = gaszoo.linepack(_network(options), _table(options.states, options), options.unit)
    if options.output:
        gaszoo.write_table(found.over_time, options.output)
    print(found)


def gate(options: Namespace) -> None:
    shares = _model(options, "surrogate").gate_shares(*_inputs(options), **_keywords(options))
    _account_for(shares.inputs)
    gaszoo.write_table(shares, options.output, index=False)
    if options.plot:
        gaszoo.plot_gate(shares, options.plot)


def meter(options: Namespace) -> None:
    limits = {name: getattr(options, name) for name in ("low", "high", "start_hour", "timezone")}
    model, (history, future) = _model(options, "calorific"), _inputs(options)
    found = gaszoo.metering(model, history, future, **_keywords(options), **limits)
    _account_for(found.inputs)
    found.save(options.output)
    estimated = found.gas_days[found.gas_days["estimated_share"] > 0]
    if len(estimated):
        print(
            f"Partly or wholly estimated: {len(estimated)} of {len(found.gas_days)} users' gas days"
        )
        largest = estimated.sort_values("estimated_share", ascending=False, kind="stable")
        _show(largest.filter(regex="^gas_day$|^user$|estimated"), index=False)
    if len(found.off_spec):
        _show(found.off_spec, index=False)
    print(f"Tables and pictures: {options.output}")


def assess(options: Namespace) -> None:
    model = _model(options, "demand", "load")
    keywords = _keywords(options, model)
    found = gaszoo.assess(
        keywords["network"],
        model.forecast(*_inputs(options), **keywords),
        schedule=_table(options.schedule, options) if options.schedule else None,
        scenarios=options.scenarios,
        out_of_service=options.out_of_service,
    )
    _account_for(found.inputs)
    found.save(options.output)
    print(found, *found.notes, f"Report: {Path(options.output) / 'report.html'}", sep="\n")


def backtest(options: Namespace) -> None:
    if options.no_weather and options.weather:
        raise gaszoo.InputError("give --weather or --no-weather, not both")
    model = _model(options, "demand", "load")
    keywords: dict[str, Any] = {"weather": not options.no_weather} | _keywords(options, model)
    table = _table(options.data, options)
    scores = gaszoo.backtest(model, table, start=options.start, by=options.by, **keywords)
    _account_for(scores.inputs)
    print(scores.to_string(float_format="%.4g".__mod__))
    if options.output:
        gaszoo.write_table(scores.reset_index(), options.output, index=False)


def peak(options: Namespace) -> None:
    history = _table(options.history, options)
    winters = _table(options.winters, options) if options.winters else None
    found = gaszoo.peak_demand(history, winters, one_in=options.one_in, **_keywords(options))
    _account_for(found.inputs)
    found.save(options.output)
    print(found)


def explain(options: Namespace) -> None:
    model = _model(options, "demand", "load")
    found = gaszoo.explain(model, *_inputs(options), **_keywords(options, model))
    _account_for(found.inputs)
    found.save(options.output)
    _show(found.effects)


def publish(options: Namespace) -> None:
    gaszoo.publish(options.model, options.output, options.half)
    print(f"Ready to host: {options.output}")


def catalogue(options: Namespace) -> None:
    names = gaszoo.write_catalogue(options.output, options.models)
    print(
        f"{len(names)} models are ready to host. Set GASZOO_CATALOGUE to the address of "
        f"{options.output}"
    )


def reproduce(options: Namespace) -> None:
    from gaszoo.papers.study import Study, read_sources

    tables = read_sources(options.tables) if options.tables else ()
    study = Study(Path(options.output), options.size, tables, options.seed)
    import_module(f"gaszoo.papers.{options.paper}").rebuild(study)
