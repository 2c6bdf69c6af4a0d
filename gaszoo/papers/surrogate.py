"""The surrogate paper's Tables 1 and 2, its Figure 9, and the gate at dispatching events."""

import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure

from gaszoo.datamodules.surrogate import SurrogateData
from gaszoo.engine.simulate import simulate
from gaszoo.models.surrogate.paper_net import Variant
from gaszoo.models.surrogate.window import Window, scored_states
from gaszoo.papers.side_by_side import Design, train_side_by_side
from gaszoo.papers.study import Study
from gaszoo.scenarios.builtin import demo_case
from gaszoo.training.metrics import relative_error
from gaszoo.training.module import ZooModule
from gaszoo.zoo.loading import load

_DEPTHS = (6, 8, 10, 12)
_BASELINES: dict[str, Variant] = {"lstm": "lstm", "gcn-lstm": "gcn_lstm", "no-gate": "no_gate"}
# By event: the command, its value before and after, and the element and its neighbouring pipe.
_EVENTS = {
    "compressor start": ("station.running", 0, [1] * 8, "station", "inland"),
    "valve closes": ("tie.open", 1, [0] * 8, "tie", "downhill"),
    "load ramp": ("steelworks.demand_kg_s", 24, np.linspace(25, 32, 8), "steelworks", "south"),
}


def rebuild(study: Study) -> None:
    network, scenarios = study.pick(("demo", 3), ("demo", 600), ("paper", 2508))
    data = SurrogateData(network, scenarios=scenarios, batch_size=study.pick(34, 255, 1))
    data.setup("fit")
    data.setup("test")
    models: dict[str, Any] = _trained(study, data)
    # The baselines are compared with the run that was trained as they were.
    whole = "6h-paper" if "6h-paper" in models else "depth-12"
    shipped = ["surrogate-6h-paper"] * (network == "demo") + ["surrogate-6h"]
    models |= {name: load(name) for name in shipped}

    windows = [batch.window for batch in data.test_dataloader()]
    errors = {name: _errors(model.net.states, windows) for name, model in models.items()}
    errors["last value held"] = _errors(lambda w: torch.from_numpy(w.history[:, -1:]), windows)
    table = pd.DataFrame(
        {
            name: {
                f"{quantity}_{label}_pct": np.percentile(values, percent)
                for quantity, values in found.items()
                for label, percent in (("median", 50), ("p95", 95))
            }
            for name, found in errors.items()
        }
    ).T
    extra, depths = [*shipped, "last value held"], [f"depth-{depth}" for depth in _DEPTHS]
    study.table("table-1", "Rolling depth, on simulated test scenarios", table.loc[depths + extra])
    one = Window(
        windows[0].network,
        windows[0].seconds,
        *(getattr(windows[0], f)[:1] for f in ("setpoints", "on", "history")),
    )
    for name, model in models.items():
        table.loc[name, "parameters"] = sum(p.numel() for p in model.parameters())
        with torch.no_grad():
            table.loc[name, "ms"] = 1e3 * min(
                timeit.repeat(partial(model.net.states, one), number=1, repeat=5)
            )
    compared = [*_BASELINES, whole, *extra]
    study.table("table-2", f"Baselines; {whole} is the full model", table.loc[compared])
    study.figure("figure-9", _box_plots({name: errors[name] for name in compared}))
    study.table("gate", "Command share (Eq. 15) on the demo network", _gate_at_events())


def _trained(study: Study, data: SurrogateData) -> dict[str, ZooModule]:
    if study.size == "long":
        return _trained_side_by_side(study, data)
    if study.size == "full":
        changes = {f"depth-{d}": f"--trainer.callbacks.depths=[{d}]" for d in _DEPTHS}
        changes |= {name: f"--model.net.variant={kind}" for name, kind in _BASELINES.items()}
        recipe = "--config=surrogate-6h-paper-full"
        return study.train({name: [recipe, change] for name, change in changes.items()})
    if study.size == "tiny":
        sized = ["--data.scenarios=3", "--trainer.max_steps=2"]
    else:
        sized = ["--trainer.max_epochs=1", "--trainer.limit_val_batches=20"]
    names = [*(f"depth-{depth}" for depth in _DEPTHS), *_BASELINES, "6h-paper"]
    return study.train({name: [f"--config=surrogate-{name}", *sized] for name in names})


def _trained_side_by_side(study: Study, data: SurrogateData) -> dict[str, ZooModule]:
    seed = study.seed or 0
    designs = {f"depth-{depth}": Design("full", depth, seed) for depth in _DEPTHS}
    designs |= {name: Design(kind, _DEPTHS[-1], seed) for name, kind in _BASELINES.items()}
    by_folder = {study.run_folder(name) / "model": design for name, design in designs.items()}
    due = {folder: design for folder, design in by_folder.items() if not _has_stopped(folder)}
    if due:
        train_side_by_side(due, data)
    return study.trained(designs)


def _has_stopped(folder: Path) -> bool:
    return (folder / "model.json").is_file() and load(folder).card["stopped_improving"]


@torch.no_grad()
def _errors(
    forecast: Callable[[Window], torch.Tensor], windows: list[Window]
) -> dict[str, np.ndarray]:
    errors = torch.cat(
        [relative_error(forecast(w), torch.tensor(w.truth), 1.0).float() for w in windows]
    )
    scored = scored_states(windows[0].network)
    return {
        name: 100 * errors[..., columns].abs().numpy().ravel() for name, columns in scored.items()
    }


def _box_plots(errors: dict[str, dict[str, np.ndarray]]) -> Figure:
    figure, panels = pyplot.subplots(1, 2, figsize=(12, 5), layout="constrained")
    for axes, quantity in zip(panels, ("pressure", "flow"), strict=True):
        samples = [np.maximum(found[quantity], 1e-5) for found in errors.values()]
        axes.boxplot(samples, whis=(5, 95), showfliers=False)
        axes.set_xticklabels(errors, rotation=30, ha="right")
        axes.set(yscale="log", title=f"{quantity} error, % (whiskers at 5 and 95%)")
    return figure


def _gate_at_events() -> pd.DataFrame:
    network, typical = demo_case()
    rows = {}
    for name in ("surrogate-6h-paper", "surrogate-6h"):
        model: Any = load(name)
        for event, (command, before, after, *elements) in _EVENTS.items():
            schedule = typical[:16].assign(**{command: np.r_[[before] * 8, after]})
            history = simulate(network, schedule[:4])
            shares = model.gate_shares(history, schedule[4:], network=network)
            for element in [*elements, "coast"]:
                share = shares.loc[shares["element"] == element, "command_share"].to_numpy()
                rows[name, event, element] = share[3], share[4:7].max(), share[-1]
    return pd.DataFrame(rows, ["before", "highest in the next 90 min", "after 3.5 h"]).T
