"""What `gaszoo diagnose` prints and writes."""

from argparse import Namespace

import pandas as pd

import gaszoo
from gaszoo.results.finding_plots import finding_label
from gaszoo.results.status import Status
from gaszoo.results.status_page import write_diagnosis

_MOST_FINDINGS = 20


def show_diagnosis(monitor: gaszoo.Monitor, options: Namespace) -> None:
    """Print a monitor's findings and its blind spots, and write what the options ask for."""
    status = Status(monitor.network)
    status.observe(monitor)
    findings = status.findings
    if status.meters.empty and findings.empty:
        raise gaszoo.InputError(
            f"{options.data}: it has no meter to hold the commands against; add measured "
            "pressures, or the flows of the sources"
        )
    if options.output:
        gaszoo.write_table(findings, options.output, index=False)
    if options.detectable and (sizes := status.detectable) is not None:
        table = pd.DataFrame({"node": sizes.index, f"leak_{sizes.name}": sizes.to_numpy()})
        gaszoo.write_table(table, options.detectable, index=False)
    if options.plot:
        gaszoo.plot_findings(monitor.network, findings, options.plot)
    if options.report:
        write_diagnosis(status, options.report)

    print(f"Findings: {len(findings) or 'none'}.")
    for row in findings[:_MOST_FINDINGS].to_dict("records"):
        times = f"since {row['since']:%Y-%m-%d %H:%M}, noticed {row['noticed']:%Y-%m-%d %H:%M}"
        if pd.notna(row["until"]):
            times += f", until {row['until']:%Y-%m-%d %H:%M}"
        print(f"  {finding_label(row)}; {times}\n    {row['detail']}")
    if len(findings) > _MOST_FINDINGS:
        print(f"  and {len(findings) - _MOST_FINDINGS} more; --output writes them all")
    print(status.sensitivity())
    if status.caveat:
        print(status.caveat)
