"""The plan and the chosen schedule, drawn together."""

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch.course import Course
from gaszoo.operations.dispatch.problem import Problem
from gaszoo.operations.dispatch.tables import least_margin_bar, linepack_t
from gaszoo.results.plots import plain, time_axis

_MOST_UNITS = 6


def dispatch_figure(problem: Problem, course: Course, title: str) -> Figure:
    """The plan is dashed. Of many compressors, those that use most are drawn."""
    checker = problem.checker
    network = checker.network
    layout = layout_of(network)
    times = checker.times
    figure, panels = pyplot.subplots(2, 2, figsize=(12, 7), sharex=True, layout="constrained")
    outlets, power, margin, linepack = panels.flat
    spans_h = np.diff(checker.timeline.samples_s) / 3600
    planned_mwh, chosen_mwh = (problem.costs.use_mwh(c).shaft for c in (checker.planned, course))
    units = np.argsort(-(planned_mwh + chosen_mwh).sum(axis=0))[:_MOST_UNITS]

    for label, drawn, mwh, style in (
        ("plan", checker.planned, planned_mwh, {"color": "0.45", "linestyle": "--"}),
        ("schedule", course, chosen_mwh, {"color": "tab:orange", "linestyle": "-"}),
    ):
        power.plot(times[1:], mwh.sum(axis=1) / spans_h, label=label, **style)
        margin.plot(times, least_margin_bar(network, drawn), **style)
        linepack.plot(times, linepack_t(network, drawn), **style)
        for number, unit in enumerate(units):
            bar = drawn.states[:, network.link_to[layout.devices[unit]]]
            line = style | {"color": f"C{number}"}
            name = plain(layout.device_ids[unit]) if drawn is course and label != "plan" else None
            outlets.plot(times, bar, linewidth=0.6, alpha=0.6, **line)
            outlets.plot(
                times, np.where(drawn.commands.on[:, unit], bar, np.nan), label=name, **line
            )

    margin.axhline(0, color="tab:red", linewidth=0.8)
    power.legend(frameon=False)
    if len(units):
        outlets.legend(frameon=False, fontsize=8, ncols=2)
    titles = (
        "Outlet pressure, bar (thin while stopped)",
        "Power of all compressors, MW",
        "Least room to a pressure limit, bar",
        "Line pack, t",
    )
    for axes, heading in zip(panels.flat, titles, strict=True):
        axes.set_title(heading, fontsize=10, loc="left")
        time_axis(axes, times)
    figure.suptitle(title)
    return figure
