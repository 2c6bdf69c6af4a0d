"""Preparing models for others to load: one folder, or a catalogue of them."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from gaszoo.errors import InputError
from gaszoo.files import PathLike, replacing
from gaszoo.training.module import ZooModule
from gaszoo.zoo.download import CATALOGUE_VERSION, read_catalogue
from gaszoo.zoo.loading import load
from gaszoo.zoo.registry import MODELS, models


def publish(model: PathLike | ZooModule, folder: PathLike, half: bool = False) -> ZooModule:
    """Write a model or a checkpoint as a folder to host, with a card and without the optimiser."""
    module = model if isinstance(model, ZooModule) else load(model)
    if half:
        module = module.copy()
        module.card["half_precision"] = True
    module.save(folder)
    facts = {name: value for name, value in module.card.items() if name != "finetune"}
    card = [
        f"---\nlibrary_name: gaszoo\n---\n\n# {Path(folder).resolve().name}",
        f"A gaszoo model for the {module.task} task ({type(module.net).__name__}). Open "
        f"it by passing this folder or its address to `gaszoo.load`.",
        f"## Training\n\n```json\n{json.dumps(facts, indent=2)}\n```",
        *([f"## Fine-tuning\n\n```\n{module.report}\n```"] if module.report else []),
    ]
    # A card that the user has written is theirs.
    if not (Path(folder) / "README.md").exists():
        with replacing(Path(folder) / "README.md") as scratch:
            scratch.write_text("\n\n".join(card) + "\n", encoding="utf-8")
    return module


def write_catalogue(folder: PathLike, sources: Sequence[str] = ()) -> list[str]:
    """Add models, by default our own eight, to a catalogue that any web server can host.

    A source is what `load` takes, optionally after `name=`.
    """
    index = Path(folder) / "catalogue.json"
    listed = read_catalogue(str(folder)) if index.exists() else {}
    for source in sources or MODELS:
        name, is_named, model = source.partition("=")
        name, model = (
            (name, model) if is_named else (Path(source).name.removesuffix(".ckpt"), source)
        )
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(f"'{name}' cannot be a model's name; write NAME={model}")
        module = publish(model, Path(folder) / name)
        checksum = hashlib.sha256((Path(folder) / name / "model.json").read_bytes()).hexdigest()
        summary = models()[model].summary if model in models() else f"a {module.task} model"
        listed[name] = {"summary": summary, "sha256": checksum}
    entries = {
        name: {key: entry[key] for key in ("summary", "sha256")} for name, entry in listed.items()
    }
    with replacing(index) as scratch:
        scratch.write_text(
            json.dumps({"format_version": CATALOGUE_VERSION, "models": entries}, indent=2) + "\n"
        )
    return list(listed)
