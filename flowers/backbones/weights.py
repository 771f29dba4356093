"""Pretrained weights: pinned on the Hugging Face hub, or in a file that the user names."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from flowers.errors import FlowersError
from flowers.system import cache_folder, storage
from flowers.system.download import Download
from flowers.system.storage import user_path

_FILE = "model.safetensors"


@dataclass(frozen=True)
class HubWeights:
    repository: str
    revision: str
    sha256: str
    size: int

    def save(self, folder: Path) -> None:
        """Copy the file from the user's Hugging Face cache, or else download it."""
        import huggingface_hub  # Slow to import, and needed once.

        for revision in (self.revision, "main"):
            found = huggingface_hub.try_to_load_from_cache(
                self.repository, _FILE, revision=revision
            )
            if isinstance(found, str) and storage.file_sha256(Path(found)) == self.sha256:
                shutil.copyfile(found, folder / _FILE)
                return
        # The library knows the address and the token. It doesn't make the request, which would
        # describe this machine unless a setting of the whole process is changed.
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        token = huggingface_hub.get_token()
        download = Download(
            f"the weights of {self.repository}",
            huggingface_hub.hf_hub_url(
                self.repository, _FILE, revision=self.revision, endpoint=hub
            ),
            self.sha256,
            self.size,
            remedy="fetch that file elsewhere and pass model.weights=FILE",
            headers={"Authorization": f"Bearer {token}"} if token else {},
        )
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
            raise download.failure("HF_HUB_OFFLINE is set")
        download.save(folder / _FILE)


def locate(pinned: HubWeights, local: str | None) -> tuple[Path, str]:
    """The weights file and its SHA-256."""
    if local is None:
        name = pinned.repository.split("/")[-1]
        folder = cache_folder.cached_folder("weights", name, pinned.sha256, pinned.save)
        return folder / _FILE, pinned.sha256
    path = user_path(local)
    if not path.is_file():
        raise FlowersError(
            f"model.weights: there is no file {path}. "
            f"Name a copy of {_FILE} from {pinned.repository}, or leave the setting out."
        )
    return path, storage.file_sha256(path)


class Tensors:
    """A safetensors file, read as float32 with every name and shape checked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = safe_open(path, framework="numpy")
        except SafetensorError as error:
            raise self._unfit(f"it isn't a safetensors file ({error})") from error

    def take(self, name: str, *shape: int) -> np.ndarray:
        try:
            tensor = self._file.get_tensor(name).astype(np.float32, copy=False)
        except SafetensorError as error:
            raise self._unfit(f"it has no tensor {name}") from error
        if tensor.shape != shape:
            raise self._unfit(f"{name} has shape {tensor.shape}, not {shape}")
        if not np.isfinite(tensor).all():
            raise self._unfit(f"{name} holds values that aren't numbers")
        return tensor

    def _unfit(self, cause: str) -> FlowersError:
        return FlowersError(
            f"Can't use the weights in {self._path}: {cause}. "
            f"model.weights must name this model's {_FILE}; leave it out to download that."
        )
