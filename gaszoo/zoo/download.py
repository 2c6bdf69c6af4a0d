"""Fetching saved models into the cache, where each lies under the checksum of its model.json."""

import hashlib
import json
import logging
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from gaszoo.errors import InputError, located
from gaszoo.files import cache_folder, read_bytes, replacing
from gaszoo.training.saved import weights_name

CATALOGUE_VERSION = 1
_TIMEOUT_S = 30
_MOST_JSON_BYTES = 64 * 1024**2


def is_address(text: str) -> bool:
    return text.startswith(("http://", "https://", "hf://"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _public(address: str) -> str:
    """Without any password, for messages."""
    parts = urlsplit(address)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _small_file(address: str) -> bytes:
    """Always fetched anew. The last copy stands in while its server cannot be reached."""
    import requests

    kept = cache_folder() / "downloads" / _digest(address.encode())
    try:
        with requests.get(address, timeout=_TIMEOUT_S, stream=True) as response:
            if not response.ok:
                raise InputError(f"the server answered {response.status_code} {response.reason}")
            content = b""
            for part in response.iter_content(1 << 20):
                content += part
                if len(content) > _MOST_JSON_BYTES:
                    raise InputError("it is too large to be a model.json or a catalogue")
    except requests.RequestException as error:
        if not kept.is_file():
            raise InputError(f"cannot download it: {type(error).__name__}") from None
        warnings.warn(
            f"{_public(address)} cannot be reached, so its last copy is used", stacklevel=2
        )
        return read_bytes(kept)
    with replacing(kept) as scratch:
        scratch.write_bytes(content)
    return content


def fetch_model(address: str, checksum: str | None = None) -> Path:
    """The local folder of the model at a URL. `checksum` is that of its model.json, if known."""
    address = address.removesuffix("model.json").rstrip("/")
    with located(_public(address)):
        if address.startswith("hf://"):
            return _from_hugging_face(address.removeprefix("hf://"))
        if checksum and (folder := _folder(checksum)).joinpath("model.json").is_file():
            description = read_bytes(folder / "model.json")
            description = (
                description
                if _digest(description) == checksum
                else _small_file(f"{address}/model.json")
            )
        else:
            description = _small_file(f"{address}/model.json")
        if checksum not in (None, _digest(description)):
            raise InputError("its model.json does not match the catalogue's checksum")
        try:
            weights_checksum = json.loads(description)["sha256"]
        except (ValueError, KeyError, TypeError):
            raise InputError("what is there is not a saved model") from None
        folder, name = _folder(_digest(description)), weights_name(weights_checksum)
        _fetch_weights(f"{address}/{name}", weights_checksum, folder / name)
        with replacing(folder / "model.json") as scratch:
            scratch.write_bytes(description)
        return folder


def _folder(checksum: str) -> Path:
    return cache_folder() / "models" / quote(checksum[:32], safe="").replace(".", "_")


def _fetch_weights(address: str, checksum: str, path: Path) -> None:
    """pooch verifies a scratch file before it renames it, so two processes cannot collide."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_S)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        pooch.retrieve(address, f"sha256:{checksum}", path.name, path.parent, downloader=downloader)
    except OSError as error:
        raise InputError(f"the download of {path.name} failed: {type(error).__name__}") from None
    except ValueError:
        raise InputError(f"the download of {path.name} does not match its checksum") from None


def _from_hugging_face(name: str) -> Path:
    """`owner/repository`, then optionally `/folder` and `@revision`."""
    from huggingface_hub import snapshot_download

    name, _, revision = name.partition("@")
    repository, folder = "/".join(name.split("/")[:2]), "/".join(name.split("/")[2:])
    patterns = [f"{folder}/{file}".lstrip("/") for file in ("model.json", "weights-*.safetensors")]
    try:
        return (
            Path(snapshot_download(repository, revision=revision or None, allow_patterns=patterns))
            / folder
        )
    except Exception as error:  # the hub's errors share no base class
        raise InputError(f"cannot download it: {str(error).strip().splitlines()[0]}") from None


def read_catalogue(address: str) -> dict[str, dict[str, Any]]:
    """By name: the `summary`, and the `sha256` of the model.json in the folder of that name."""
    file = f"{address.removesuffix('catalogue.json').rstrip('/')}/catalogue.json"
    with located(_public(file)):
        content = _small_file(file) if is_address(file) else read_bytes(Path(file))
        try:
            catalogue = json.loads(content)
            if catalogue["format_version"] > CATALOGUE_VERSION:
                raise InputError("it was written by a newer gaszoo; upgrade to read it")
            return {
                name: {
                    "name": name,
                    "summary": str(entry["summary"]),
                    "sha256": str(entry["sha256"]),
                }
                for name, entry in catalogue["models"].items()
            }
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
            raise InputError("it is not a gaszoo catalogue") from None


def fetch_listed(catalogue: str, entry: dict[str, Any]) -> Path:
    root = catalogue.removesuffix("catalogue.json").rstrip("/")
    if not is_address(root):
        return Path(root) / entry["name"]
    return fetch_model(f"{root}/{quote(entry['name'])}", entry["sha256"])
