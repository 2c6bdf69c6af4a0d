"""The saved-model format: a folder with model.json and one safetensors file. Nothing is pickled."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from gaszoo.errors import InputError
from gaszoo.files import check_writable, read_bytes, replacing

FORMAT_VERSION = 1
_FIELD_TYPES: dict[str, type] = {"format_version": int}
_FIELD_TYPES |= dict.fromkeys(("sha256", "task", "architecture"), str)
_FIELD_TYPES |= dict.fromkeys(("architecture_settings", "module_settings", "card", "fitted"), dict)


class Saved(NamedTuple):
    task: str
    architecture: str
    architecture_settings: dict[str, Any]
    module_settings: dict[str, Any]
    card: dict[str, Any]
    fitted: dict[str, Any]
    tensors: dict[str, Tensor]


def write_saved(saved: Saved, folder: Path) -> None:
    """The weights get a new name and model.json goes last, so a kill leaves the old model whole."""
    description = saved._asdict()
    # Copies, because layers may share a tensor and safetensors refuses that.
    tensors = {
        name: t.detach().cpu().contiguous().clone()
        for name, t in description.pop("tensors").items()
    }
    if saved.card.get("half_precision"):
        tensors = {
            name: t.half() if t.is_floating_point() and t.dim() > 1 else t
            for name, t in tensors.items()
        }
    content = safetensors.torch.save(tensors)
    checksum = hashlib.sha256(content).hexdigest()
    weights = folder / weights_name(checksum)
    check_writable(folder / "model.json")
    earlier_weights = list(folder.glob("weights-????????????.safetensors"))
    with replacing(weights, like=next(iter(earlier_weights), None)) as scratch:
        scratch.write_bytes(content)
    with replacing(folder / "model.json") as scratch:
        description = {"format_version": FORMAT_VERSION, "sha256": checksum} | description
        scratch.write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
    for earlier in earlier_weights:
        if earlier != weights:
            earlier.unlink(missing_ok=True)


def read_saved(folder: Path) -> Saved:
    if not (folder / "model.json").is_file():
        raise InputError("it has no model.json, so it is not a saved model")
    description = parse_description(read_bytes(folder / "model.json"))
    weights = folder / weights_name(description["sha256"])
    content = read_bytes(weights) if weights.is_file() else b""
    if hashlib.sha256(content).hexdigest() != description["sha256"]:
        raise InputError(f"{weights.name} is missing or does not match its checksum")
    fields = {name: description[name] for name in Saved._fields if name != "tensors"}
    return Saved(**fields, tensors=safetensors.torch.load(content))


def parse_description(content: bytes) -> dict[str, Any]:
    """What a model.json holds, if it has every field and each is of the right type."""
    try:
        description = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"model.json is damaged: {error}") from None
    for name, kind in _FIELD_TYPES.items():
        if not isinstance(description, dict) or not isinstance(description.get(name), kind):
            raise InputError(f"model.json is damaged: its {name} is missing or of the wrong type")
        if description["format_version"] > FORMAT_VERSION:
            raise InputError("it was saved by a newer gaszoo; upgrade to open it")
    return description


def read_checkpoint(path: Path) -> Saved:
    """A Lightning checkpoint of one of our modules. Torch reads only tensors and plain values."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        return Saved(**checkpoint["gaszoo"] | {"tensors": checkpoint["state_dict"]})
    except Exception:  # torch reports a foreign file in many ways
        raise InputError(
            "it is neither a model's folder nor a checkpoint from gaszoo fit"
        ) from None


def weights_name(checksum: object) -> str:
    if not re.fullmatch("[0-9a-f]{64}", str(checksum)):
        raise InputError("model.json is damaged: its sha256 is not a checksum")
    return f"weights-{str(checksum)[:12]}.safetensors"
