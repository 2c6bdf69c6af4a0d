"""Fetching saved models into the cache, where each lies under the checksum of its model.json."""

import codecs
import hashlib
import json
import logging
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlsplit

from gaszoo.errors import InputError, located
from gaszoo.files import cache_folder, check_writable_folder, read_bytes, replacing
from gaszoo.training.saved import parse_description, weights_name

Found = TypeVar("Found")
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
    import requests

    content = b""
    try:
        with requests.get(address, timeout=_TIMEOUT_S, stream=True) as response:
            if not response.ok:
                raise InputError(f"the server answered {response.status_code} {response.reason}")
            for part in response.iter_content(1 << 20):
                content += part
                if len(content) > _MOST_JSON_BYTES:
                    raise InputError("it is too large to be a model.json or a catalogue")
    except requests.RequestException as error:
        raise InputError(f"cannot download it: {type(error).__name__}") from None
    return content


def _fresh_or_kept(
    address: str, use_fresh: Callable[[bytes], Found], use_kept: Callable[[bytes], Found]
) -> Found:
    """What a small file leads to. Its last sound copy stands in for whatever else is answered.

    A server may fail, or a proxy may send a sign-in page. So a copy is kept only once it has
    been used without an InputError.
    """
    kept = cache_folder() / "downloads" / _digest(address.encode())
    try:
        content = _small_file(address)
        found = use_fresh(content)
    except InputError as error:
        try:
            found = use_kept(read_bytes(kept))
        except InputError:
            raise error from None
        warnings.warn(f"{_public(address)}: {error}; its last copy is used", stacklevel=2)
        return found
    with suppress(InputError), replacing(kept) as scratch:  # the cache may be read-only
        scratch.write_bytes(content)
    return found


def fetch_model(address: str, checksum: str | None = None) -> Path:
    """The local folder of the model at a URL. `checksum` is that of its model.json, if known."""
    address = address.removesuffix("model.json").rstrip("/")

    def download(description: bytes) -> Path:
        if checksum not in (None, _digest(description)):
            raise InputError("its model.json does not match the catalogue's checksum")
        return _download_model(address, description)

    with located(_public(address)):
        if address.startswith("hf://"):
            return _from_hugging_face(address.removeprefix("hf://"))
        if checksum:
            with suppress(InputError):
                return _cached_model(checksum)
        return _fresh_or_kept(
            f"{address}/model.json", download, lambda kept: _cached_model(_digest(kept))
        )


def _cached_model(checksum: str) -> Path:
    """The folder of the model whose model.json has this checksum, if it is there and whole."""
    folder = _folder(checksum)
    description = read_bytes(folder / "model.json")
    if _digest(description) == checksum:
        weights_checksum = parse_description(description)["sha256"]
        if _digest(read_bytes(folder / weights_name(weights_checksum))) == weights_checksum:
            return folder
    raise InputError("its copy in the cache is damaged")


def _download_model(address: str, description: bytes) -> Path:
    if not description.lstrip().startswith((b"{", codecs.BOM_UTF8)):
        raise InputError("what is there is not a saved model; is it a sign-in page?")
    weights_checksum = parse_description(description)["sha256"]
    with suppress(InputError):
        return _cached_model(_digest(description))
    folder = _folder(_digest(description))
    try:
        check_writable_folder(folder)
    except InputError:
        folder = Path(_scratch_cache().name) / folder.name
    name = weights_name(weights_checksum)
    _fetch_weights(f"{address}/{name}", weights_checksum, folder / name)
    with replacing(folder / "model.json") as scratch:
        scratch.write_bytes(description)
    return folder


@cache
def _scratch_cache() -> TemporaryDirectory[str]:
    """Stands in for a cache that cannot be written, until the program ends."""
    return TemporaryDirectory(prefix="gaszoo-")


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


def _hub_parts(name: str) -> tuple[str, str, str | None]:
    """Repository, folder and revision of `OWNER/NAME@REVISION/FOLDER` or `.../FOLDER@REVISION`."""
    path, _, revision = name.partition("@")
    owner, _, rest = path.partition("/")
    repository, _, folder = rest.partition("/")
    if not folder:
        parts = revision.split("/")
        length = 3 if parts[:2] in (["refs", "pr"], ["refs", "convert"]) else 1
        revision = "/".join(parts[:length])
        folder = "/".join(parts[length:])
    return f"{owner}/{repository}".rstrip("/"), folder, unquote(revision) or None


def _from_hugging_face(name: str) -> Path:
    from huggingface_hub import snapshot_download

    repository, folder, revision = _hub_parts(name)
    patterns = [f"{folder}/{file}".lstrip("/") for file in ("model.json", "weights-*.safetensors")]
    fetch = partial(snapshot_download, repository, revision=revision, allow_patterns=patterns)
    try:
        return Path(fetch()) / folder
    except Exception as error:  # the hub's errors share no base class
        cause = "cannot download it: " + (str(error).strip() or repr(error)).splitlines()[0]
    try:
        cached = Path(fetch(local_files_only=True)) / folder
    except Exception:
        raise InputError(cause) from None
    warnings.warn(f"hf://{name}: {cause}; its last copy is used", stacklevel=2)
    return cached


def read_catalogue(address: str) -> dict[str, dict[str, Any]]:
    """By name: the `summary`, and the `sha256` of the model.json in the folder of that name."""
    file = f"{address.removesuffix('catalogue.json').rstrip('/')}/catalogue.json"
    with located(_public(file)):
        if is_address(file):
            return _fresh_or_kept(file, _parse_catalogue, _parse_catalogue)
        return _parse_catalogue(read_bytes(Path(file)))


def _parse_catalogue(content: bytes) -> dict[str, dict[str, Any]]:
    try:
        catalogue = json.loads(content)
        if catalogue["format_version"] > CATALOGUE_VERSION:
            raise InputError("it was written by a newer gaszoo; upgrade to read it")
        return {
            name: {"name": name, "summary": str(entry["summary"]), "sha256": str(entry["sha256"])}
            for name, entry in catalogue["models"].items()
        }
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        raise InputError("it is not a gaszoo catalogue") from None


def fetch_listed(catalogue: str, entry: dict[str, Any]) -> Path:
    root = catalogue.removesuffix("catalogue.json").rstrip("/")
    if not is_address(root):
        return Path(root) / entry["name"]
    return fetch_model(f"{root}/{quote(entry['name'])}", entry["sha256"])
