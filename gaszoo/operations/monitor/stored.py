"""A monitor's file: its last days of rows as Parquet, with what it has found in the metadata."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gaszoo.errors import InputError
from gaszoo.estimation import faults
from gaszoo.estimation.diagnosis import Dismissed
from gaszoo.files import read_bytes, replacing
from gaszoo.models.surrogate.estimator import Known
from gaszoo.network.network import Network

FORMAT_VERSION = 1
_KEY = b"gaszoo.monitor"


def write_monitor(path: Path, network: Network, rows: pd.DataFrame, known: Known) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "faults": faults.to_json(network, known.faults),
        "dismissed": [alarm._asdict() for alarm in known.dismissed],
        "revised_s": known.revised_s,
    }
    is_text = [not pd.api.types.is_numeric_dtype(dtype) for dtype in rows.dtypes]
    rows = rows.astype(dict.fromkeys(rows.columns[is_text], "string"))
    table = pa.Table.from_pandas(rows, preserve_index=True)
    table = table.replace_schema_metadata(table.schema.metadata | {_KEY: json.dumps(description)})
    with replacing(path) as scratch:
        pq.write_table(table, scratch, write_page_checksum=True)


def read_monitor(path: Path, network: Network) -> tuple[pd.DataFrame, Known]:
    content = pa.BufferReader(read_bytes(path))
    try:
        table = pq.read_table(content, page_checksum_verification=True)
        description = json.loads(table.schema.metadata[_KEY])
        version = description["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: its format is version {version}; upgrade gaszoo to open it")
        known = Known(
            tuple(faults.from_json(network, description["faults"])),
            tuple(Dismissed(**alarm) for alarm in description["dismissed"]),
            description["revised_s"],
        )
        return table.to_pandas(), known
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path}: it is damaged, or is not a file that Monitor.save wrote"
        ) from None
