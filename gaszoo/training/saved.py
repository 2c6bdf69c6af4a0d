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
from gaszoo.files import read_bytes, read_text, replacing

FORMAT_VERSION = 1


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
    with replacing(weights) as scratch:
        scratch.write_bytes(content)
    with replacing(folder / "model.json") as scratch:
        description = {"format_version": FORMAT_VERSION, "sha256": checksum} | description
        scratch.write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
    for earlier in folder.glob("weights-????????????.safetensors"):
        if earlier != weights:
            earlier.unlink()


def read_saved(folder: Path) -> Saved:
    if not (folder / "model.json").is_file():
        raise InputError("it has no model.json, so it is not a saved model")
    try:
        description = json.loads(read_text(folder / "model.json"))
        if description["format_version"] > FORMAT_VERSION:
            raise InputError("it was saved by a newer gaszoo; upgrade to open it")
        checksum = description["sha256"]
        weights = folder / weights_name(checksum)
        fields = {name: description[name] for name in Saved._fields if name != "tensors"}
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"model.json is damaged: {error}") from None
    content = read_bytes(weights) if weights.is_file() else b""
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"{weights.name} is missing or does not match its checksum")
    return Saved(**fields, tensors=safetensors.torch.load(content))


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
