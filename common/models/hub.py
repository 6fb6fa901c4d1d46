"""The download of timm's pretrained weights from the Hugging Face hub."""

import logging
from pathlib import Path

import huggingface_hub as hub
import timm

from common.data.cache import get_file_digest
from common.data.http_client import require_network
from common.data.registry import OfflineError
from common.errors import UserError
from common.models.pinned import PINNED_WEIGHTS
from common.utils.logging import logger

WEIGHTS_FILE_NAME = "model.safetensors"


def fetch_pretrained_weights(name: str) -> str:
    """Return the cached weights file of the model `name`. Download it if needed, and verify a pinned one."""
    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if not repository:
        raise UserError(f"{name} has no pretrained weights on the hub; pass a weights file with --weights")
    commit, checksum = PINNED_WEIGHTS.get(repository, (None, None))
    cached_path = hub.try_to_load_from_cache(repository, WEIGHTS_FILE_NAME, revision=commit)
    weights_path = cached_path if isinstance(cached_path, str) else _download_weights(repository, commit)
    if checksum and get_file_digest(Path(weights_path)) != checksum:
        raise UserError(f"{Path(weights_path).resolve()} fails its checksum; delete it to download it again")
    return weights_path


def _download_weights(repository: str, commit: str | None) -> str:
    """Download the weights into the hub's cache. Raise `OfflineError` only if there is no network access."""
    manual_download_hint = (
        f"{WEIGHTS_FILE_NAME} from https://huggingface.co/{repository} on another machine, "
        "and pass it with --weights FILE"
    )
    try:
        if hub.constants.HF_HUB_OFFLINE:
            raise OfflineError("HF_HUB_OFFLINE is set")
        require_network(hub.hf_hub_url(repository, WEIGHTS_FILE_NAME, revision=commit))
    except OfflineError as error:
        raise OfflineError(
            f"The backbone's weights are not cached, and {error}. Fetch {manual_download_hint}"
        ) from None
    logger.info(f"Downloading the backbone {repository}")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return hub.hf_hub_download(repository, WEIGHTS_FILE_NAME, revision=commit)
    except Exception as error:  # The hub also raises the exceptions of its HTTP library.
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"cannot download {repository}: {cause}. Try again, or fetch {manual_download_hint}"
        ) from None
