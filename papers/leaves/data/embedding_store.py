"""The stored embeddings of a run's training photos, which allow an update without the photos."""

import zipfile
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from common.data.cache import get_file_digest
from common.data.dataset import Dataset
from common.data.samples import normalize_label
from common.errors import UserError
from common.utils.io import atomic_write
from papers.leaves.data.duplicates import find_duplicate_groups
from papers.leaves.data.scene import read_background_descriptors
from papers.leaves.data.views import INFERENCE_VIEWS

EMBEDDING_STORE_FILE = "embeddings.npz"


class Projection(NamedTuple):
    """A linear map from an embedding to its main components, which keeps the bundled store small."""

    centre: np.ndarray  # The field names are keys in embeddings.npz and in checkpoints.
    basis: np.ndarray

    def project_views(self, views: np.ndarray) -> np.ndarray:
        """Average each pair of consecutive views, and project the result."""
        pairs = views.astype(np.float32).reshape(len(views), -1, len(INFERENCE_VIEWS), views.shape[2]).mean(2)
        return ((pairs - self.centre) @ self.basis).astype(np.float16)


@dataclass(frozen=True)
class EmbeddingStore:
    """Arrays with one row for each photo. Their field names are the keys of embeddings.npz."""

    views: np.ndarray  # The shape is (photos, views, embedding size).
    species: np.ndarray
    ids: np.ndarray
    digests: np.ndarray
    groups: np.ndarray
    backgrounds: np.ndarray
    projection: Projection | None = None  # The projection that was applied to `views`, if any.

    @classmethod
    def from_dataset(cls, data: Dataset, views: np.ndarray) -> Self:
        samples = data.samples
        species, ids, digests = map(np.array, (samples.targets, samples.ids, data.duplicate_digests))
        return cls(views, species, ids, digests, data.groups, read_background_descriptors(samples.raw))

    @property
    def arrays(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "projection"}

    @property
    def inference_view_count(self) -> int:
        """Return how many of the stored views a prediction uses."""
        return 1 if self.projection else len(INFERENCE_VIEWS)

    def select_rows(self, selection: np.ndarray) -> Self:
        return replace(self, **{name: rows[selection] for name, rows in self.arrays.items()})

    def apply_projection(self, projection: Projection | None) -> Self:
        if not projection:
            return self
        return replace(self, views=projection.project_views(self.views), projection=projection)

    def find_duplicates_in(self, other: "EmbeddingStore") -> np.ndarray:
        """Return a mask of the photos that are also in `other`.

        A photo matches by its content hash or, if its file is still at the stored path, as a near-duplicate.
        """
        existing_indices = np.array([i for i, name in enumerate(self.ids) if Path(name).is_file()], int)
        groups = np.array(find_duplicate_groups(list(map(Path, [*other.ids, *self.ids[existing_indices]]))))
        # The file at a stored path may have been replaced since.
        is_unchanged = [
            get_file_digest(Path(self.ids[i])).startswith(self.digests[i]) for i in existing_indices
        ]
        is_duplicate = np.isin(self.digests, other.digests)
        shares_group = np.isin(groups[len(other.ids) :], groups[: len(other.ids)])
        is_duplicate[existing_indices] |= shares_group & np.array(is_unchanged, bool)
        return is_duplicate

    def concatenate(self, other: "EmbeddingStore") -> Self:
        """Return this store followed by `other`. A species that is in both keeps this store's spelling."""
        spelling = {normalize_label(name): name for name in self.species.tolist()}
        species = np.array([spelling.get(normalize_label(name), name) for name in other.species.tolist()])
        groups = other.groups + self.groups.max(initial=0) + 1
        other_arrays = replace(other.apply_projection(self.projection), species=species, groups=groups).arrays
        merged_arrays: dict[str, Any] = {
            name: np.concatenate([rows, other_arrays[name]]) for name, rows in self.arrays.items()
        }
        return replace(self, **merged_arrays)

    def save(self, directory: Path, quantize: bool = False) -> None:
        """Write embeddings.npz to `directory`. `quantize` stores the views and the basis as int8."""
        arrays = self.arrays | (self.projection._asdict() if self.projection else {})
        for name in ("views", "basis") if quantize else ():
            values = arrays[name].astype(np.float32)
            step = np.abs(values).reshape(-1, values.shape[-1]).max(0) / 127 + 1e-12
            arrays[f"{name}_step"] = step
            arrays[name] = (values / step).round().astype(np.int8)
        save_arrays = np.savez_compressed if quantize else np.savez
        with atomic_write(directory / EMBEDDING_STORE_FILE) as temp_path, temp_path.open("wb") as file:
            save_arrays(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        path = directory / EMBEDDING_STORE_FILE
        try:
            with path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            for name in ("views", "basis"):
                if f"{name}_step" in arrays:
                    arrays[name] = arrays[name] * arrays.pop(f"{name}_step")
            projection = Projection(arrays.pop("centre"), arrays.pop("basis")) if "basis" in arrays else None
            return cls(**arrays, projection=projection)
        except (OSError, ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile):
            raise UserError(
                f"--from needs {path}, which is missing or damaged; "
                "train on the old and the new photos together, with --data OLD,NEW"
            ) from None
