"""Shared by the benchmarks: timing, errors and tables."""

import statistics
import timeit

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import splu


def milliseconds(call, repeat=7):
    """The median of warm calls."""
    call()
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=repeat))


def splu_milliseconds(link_from, link_to, size):
    """One SciPy factorisation and solve of a matrix with this graph's pattern."""
    edges = coo_array((np.ones(len(link_from)), (link_from, link_to)), shape=(size, size))
    adjacency = (edges + edges.T).tocsc()
    matrix = (diags_array(adjacency.sum(axis=0) + 0.1) - adjacency).tocsc()
    return milliseconds(lambda: splu(matrix).solve(np.ones(size)), 21)


def scored_columns(network):
    """The paper's outputs."""
    links = network.links.set_index("id")["kind"]
    pipes, compressors = links.index[links == "pipe"], links.index[links == "compressor"]
    flows = [*(pipes + ".inflow_kg_s"), *(pipes + ".outflow_kg_s"), *(compressors + ".flow_kg_s")]
    return {"pressure": list(network.nodes["id"] + ".pressure_bar"), "flow": flows}


def error_row(network, pairs):
    """Median and 95th percentile in percent, over (forecast, truth) pairs."""
    row = {}
    for quantity, columns in scored_columns(network).items():
        errors = np.concatenate(
            [
                (
                    (ours.loc[truth.index, columns] - truth[columns]).abs()
                    / truth[columns].abs().clip(lower=1)
                )
                .to_numpy()
                .ravel()
                for ours, truth in pairs
            ]
        )
        row[f"{quantity} median"], row[f"{quantity} p95"] = 100 * np.percentile(errors, [50, 95])
    return row


def show(title, rows):
    """Print rows as a Markdown table."""
    table = pd.DataFrame(rows).map(
        lambda v: (
            (f"{v:,.0f}" if v >= 100 else f"{v:.2g}" if v < 10 else f"{v:.0f}")
            if isinstance(v, float)
            else str(v)
        )
    )
    lines = [list(table), ["---"] * table.shape[1], *table.replace("nan", "").to_numpy().tolist()]
    print(f"\n{title}\n", *("| " + " | ".join(line) + " |" for line in lines), sep="\n", flush=True)
