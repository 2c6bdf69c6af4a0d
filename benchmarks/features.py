"""The time and memory of everything that users call, each in a process of its own.

python benchmarks/features.py FOLDER [PATTERN]    FOLDER holds the public data; PATTERN picks rows
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import show

SET_UP = """
import resource, sys, time, warnings, json
import numpy as np, pandas as pd, gaszoo as g
warnings.simplefilter("ignore")
D = sys.argv[1] + "/"
def plant(network, typical, hours=24):
    schedule = g.random_schedules(network, typical, variation=g.Variation(hours=hours, stop_chance=0.05))[0]
    return network, schedule, g.simulate(network, schedule, cell_km=10, step_s=300)
def scada(schedule, states):
    meters = states.filter(like=".pressure_").iloc[:, ::4]
    return schedule.join(meters * np.random.default_rng(0).normal(1, 1e-3, meters.shape))
def users(count):
    table = g.demand_case(27, 420).schedule
    demand = table.iloc[:, np.arange(count) % 27].set_axis([f"u{n}.demand_mw" for n in range(count)], axis=1)
    return demand.astype("float32").assign(temperature_c=table["temperature_c"])
"""
MEASURE = """
def seconds(code):
    began = time.perf_counter()
    exec(code, globals())
    return time.perf_counter() - began
first = seconds(CALL)
warm = min(seconds(CALL) for _ in range(5 if first < 3 else 1)) if first < 20 else first
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps([first, warm, peak, min(seconds(PEER) for _ in range(1 + 2 * (first < 3))) if PEER else None]))
"""
SURROGATE = "n, s, x = plant(*g.paper_case({})); m = g.load('surrogate-6h')"
SIX_HOURS = (
    "m.forecast(x[:4], s[4:16], network=n)",
    "the simulator",
    "g.simulate(n, s[3:16], state=x)",
)
QUALITY = "n, s = g.calorific_case(400); x = g.simulate(n, s, step_s=600).filter(regex='demand|supply_|set_.*pres|[.]cal|[.]pres')"
SUPPLY = "n, x = g.demand_case(); f = g.load('demand-72h').forecast(x)"
YEAR = "x = pd.DataFrame(np.random.default_rng(0).normal(50, 5, (105120, 1000)).round(3), pd.date_range('2026', periods=105120, freq='5min')).add_prefix('t')"


def step(recipe, data):
    return (
        f"import torch, gaszoo.datamodules.{recipe.split('-')[0]} as d; m = g.load('{recipe}').train(); data = d.{data}; data.setup('fit'); b = data.batches('train')[0]",
        "m.compare(b)[0].backward()",
        "its forward pass",
        "with torch.no_grad(): m.compare(b)",
    )


# By row: what to prepare, the call, and the name and call of what it stands beside.
PYTHON = {
    "read GasLib-4197": (
        "import xml.etree.ElementTree as X; p = D + 'networks/gaslib-4197/GasLib-4197.net'",
        "g.read_network(p)",
        "parsing the XML",
        "X.parse(p)",
    ),
    "read pandapipes Schutterwald": (
        "p = D + 'networks/pandapipes/gas_net_schutterwald_1bar.json'",
        "g.read_network(p)",
        "parsing the JSON",
        "json.load(open(p))",
    ),
    "read morgen GasLib4197": (
        "p = D + 'networks/morgen/GasLib4197.net'",
        "g.read_network(p)",
        "pandas",
        "pd.read_csv(p, names=range(7))",
    ),
    "read MATGAS gaslib-582": (
        "p = D + 'networks/matgas/gaslib-582-G.m'",
        "g.read_network(p)",
        "",
        "",
    ),
    "read tables of 40,000 elements": (
        "g.write_network(g.paper_case(9.6).network, 'n')",
        "g.read_network('n')",
        "pandas",
        "pd.read_csv('n/nodes.csv'), pd.read_csv('n/links.csv')",
    ),
    "write a year of 1,000 tags": (
        YEAR,
        "g.write_table(x, 'year.csv')",
        "pandas on a tenth",
        "x[:10512].to_csv('p.csv')",
    ),
    "read a year of 1,000 tags": (
        "",
        "g.read_table('year.csv')",
        "pandas",
        "pd.read_csv('year.csv', index_col=0, parse_dates=True)",
    ),
    "read a month of 1,000 tags, long": (
        YEAR
        + "; x[:8640].rename_axis(index='time', columns='tag').stack().rename('value').to_csv('l.csv'); del x",
        "g.read_table('l.csv')",
        "pandas",
        "pd.read_csv('l.csv', parse_dates=['time']).pivot(index='time', columns='tag')",
    ),
    "simulate a day, 4,171 elements": (SURROGATE.format(1), "g.simulate(n, s)", "", ""),
    "track 10,000 h of gas quality": (
        "n, s = g.calorific_case()",
        "g.simulate(n, s)",
        "hydraulics alone",
        "g.simulate(n, s.filter(regex='demand|supply_|pressure'))",
    ),
    "draw 100 schedules, 4,171 elements": (
        "c = g.paper_case()",
        "g.random_schedules(*c, 100)",
        "",
        "",
    ),
    "surrogate-6h, 4,171 elements": (SURROGATE.format(1), *SIX_HOURS),
    "surrogate-6h, 40,000 elements": (SURROGATE.format(9.6), *SIX_HOURS),
    "surrogate-6h from 3 days of SCADA, 4,171 elements": (
        "n, s, x = plant(*g.paper_case(), 78); m = g.load('surrogate-6h'); h = scada(s, x)",
        "m.forecast(h[:-12], s[-12:], network=n)",
        "the simulator",
        "g.simulate(n, s)",
    ),
    "fine-tune on 14 days, 4,171 elements": (
        "n, s, x = plant(*g.paper_case(), 336); m = g.load('surrogate-6h'); h = scada(s, x)",
        "g.finetune(m, h, network=n, progress=False)",
        "one simulation",
        "g.simulate(n, s)",
    ),
    "what-if, 200 schedules, 4,171 elements": (
        SURROGATE.format(1) + "; w = [t[4:16] for t in g.random_schedules(n, s, 200)]",
        "g.what_if(m, x[:4], w, network=n)",
        "the simulator on a tenth",
        "[g.simulate(n, t, state=x[3:4]) for t in w[:20]]",
    ),
    "map of 4,171 elements": (
        SURROGATE.format(1) + "; f = m.forecast(x[:4], network=n)",
        "f.plot_map('m.png')",
        "",
        "",
    ),
    "surrogate-6h-paper": (
        "n, s, x = plant(*g.demo_case()); m = g.load('surrogate-6h-paper')",
        *SIX_HOURS,
    ),
    "calorific-15h, 31 users": (
        QUALITY + "; m = g.load('calorific-15h')",
        "m.forecast(x, network=n)",
        "the simulator on 87 h",
        "g.simulate(n, s[-87:])",
    ),
    "calorific-15h-paper": (
        QUALITY + "; m = g.load('calorific-15h-paper')",
        "m.forecast(x)",
        "",
        "",
    ),
    "fine-tune calorific-15h, 400 h": (
        QUALITY + "; m = g.load('calorific-15h')",
        "g.finetune(m, x, network=n, progress=False)",
        "",
        "",
    ),
    "metering, 400 h": (
        QUALITY + "; m = g.load('calorific-15h')",
        "g.metering(m, x, network=n)",
        "the simulator",
        "g.simulate(n, s)",
    ),
    "demand-72h, 14 users": (SUPPLY + "; m = g.load('demand-72h')", "m.forecast(x)", "", ""),
    "demand-72h, 5,000 users": (
        "x = users(5000); m = g.load('demand-72h')",
        "m.forecast(x)",
        "",
        "",
    ),
    "demand-72h-paper": (
        "x = g.demand_case(27).schedule; m = g.load('demand-72h-paper')",
        "m.forecast(x)",
        "",
        "",
    ),
    "assess, 10,000 scenarios": (
        SUPPLY,
        "g.assess(n, f)",
        "drawing as many normals",
        "np.random.default_rng(0).normal(size=(10000, 72, 14))",
    ),
    "assess, with outages and report": (SUPPLY, "g.assess(n, f).save('a')", "", ""),
    "load-40d": (
        "x = g.city_load(); m = g.load('load-40d')",
        "m.forecast(x, country='CN')",
        "",
        "",
    ),
    "load-40d-paper": (
        "x = g.city_load(); m = g.load('load-40d-paper')",
        "m.forecast(x, country='CN')",
        "",
        "",
    ),
    "explain load-40d": (
        "x = g.city_load(); m = g.load('load-40d')",
        "g.explain(m, x[:-40], x[-40:], country='CN')",
        "one forecast",
        "m.forecast(x)",
    ),
    "training step, surrogate-6h": step("surrogate-6h", "SurrogateData('demo', scenarios=3)"),
    "training step, calorific-15h": step(
        "calorific-15h", "CalorificData('random', view='transport', networks=4)"
    ),
    "training step, demand-72h": step("demand-72h", "DemandData(samples=200)"),
    "training step, load-40d": step("load-40d", "LoadData(samples=200)"),
}
FILES = (
    "n, s, x = plant(*g.paper_case()); g.write_network(n, 'big'); g.write_table(s, 's.csv'); g.write_table(x[:4], 'x.csv');"
    "n, x = g.demand_case(); g.write_network(n, 'small'); g.write_table(x, 'd.csv'); g.write_table(g.city_load(), 'c.csv')"
)
COMMANDS = {
    "import lightning": ["-c", "import lightning"],
    "import gaszoo": ["-c", "import gaszoo"],
    **{
        f"gaszoo {words.split(' --')[0]}": ["-m", "gaszoo", *words.split()]
        for words in (
            "list",
            "demo",
            "check big",
            "simulate big s.csv --output o.csv",
            "forecast surrogate-6h --network big --history x.csv --output o.csv",
            "forecast demand-72h --history d.csv --output o.csv",
            "forecast load-40d --history c.csv --output o.csv",
            "finetune load-40d --data c.csv --output m",
            "explain load-40d --history c.csv --output e",
            "assess small --history d.csv --output a",
        )
    },
}


def python(folder, *words):
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def main(data, pattern=""):
    data, rows = str(Path(data).resolve()), []
    with tempfile.TemporaryDirectory() as folder:
        for name, (prepare, call, peer_name, peer) in PYTHON.items():
            if re.search(pattern, name):
                code = f"{SET_UP}\n{prepare}\nCALL, PEER = {call!r}, {peer!r}\n{MEASURE}"
                first, warm, peak, beside = json.loads(
                    python(folder, "-c", code, data).splitlines()[-1]
                )
                beside = f"{peer_name}: {1e3 * beside:,.1f}" if peer else ""
                rows.append(
                    {
                        "": name,
                        "first, ms": 1e3 * first,
                        "warm, ms": 1e3 * warm,
                        "process, MB": peak,
                        "beside, ms": beside,
                    }
                )
                print(rows[-1], file=sys.stderr)
        python(folder, "-c", f"{SET_UP}\n{FILES}", data)
        for name, words in COMMANDS.items():
            if re.search(pattern, name):
                began = time.perf_counter()
                python(folder, *words)
                rows.append({"": f"`{name}`", "first, ms": 1e3 * (time.perf_counter() - began)})
    show("Every feature", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
