import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from papers.leaves.data.background_leakage import compute_background_metadata
from papers.leaves.data.scene import compute_background_descriptor, count_leaves, is_cluttered
from papers.leaves.data.simulate import render_leaf, sample_leaf_shape
from tests.papers.leaves.conftest import add_cluttered_background


@pytest.fixture(scope="module")
def photos():
    rng = np.random.default_rng(0)
    return [render_leaf(sample_leaf_shape(rng), rng) for _ in range(4)]


def test_is_cluttered_distinguishes_clutter_from_uneven_light(photos):
    assert not any(is_cluttered(compute_background_descriptor(photo)) for photo in photos)
    assert all(
        is_cluttered(compute_background_descriptor(add_cluttered_background(photo, 0))) for photo in photos
    )


def test_count_leaves_returns_number_of_leaves(photos):
    assert [count_leaves(photo) for photo in photos] == [1] * 4
    assert count_leaves(np.hstack([photos[0], photos[0][:, ::-1]])) == 2
    assert count_leaves(np.full((50, 70, 3), 200, np.uint8)) == 0


@pytest.mark.parametrize(
    ("levels", "clusters", "isolated_species"),
    [
        ("0000 0000 0000", [], []),
        ("0000 0000 9999", [["a", "b"], ["c"]], ["c"]),
        ("0000 0099 9999", [], []),  # Two photos of another species link the clusters.
        ("00000 0009 9999", [], []),
        ("0000 0000 999 999", [["a", "b"], ["c", "d"]], []),
        ("0000 333", [["a"], ["b"]], []),  # Lighting alone can cause this difference.
        ("0000 0000 9", [["a", "b"], ["c"]], ["c"]),
    ],
)
def test_background_metadata_lists_separable_species(levels, clusters, isolated_species):
    pairs = [
        (name, int(level))
        for name, species_levels in zip("abcd", levels.split(), strict=False)
        for level in species_levels
    ]
    backgrounds = np.array([(0, 0, level / 2, -5) for _, level in pairs])
    metadata = compute_background_metadata(backgrounds, [name for name, _ in pairs])
    assert (metadata["told_by_background"], metadata["alone_on_background"]) == (clusters, isolated_species)


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 9)), min_size=1, max_size=20))
def test_background_clusters_partition_species(pairs):
    species = [name for name, _ in pairs]
    metadata = compute_background_metadata(np.array([(level, 0, 0, -5.0) for _, level in pairs]), species)
    clusters = metadata["told_by_background"]
    assert not clusters or sorted(name for cluster in clusters for name in cluster) == sorted(set(species))
    assert all([name] in clusters for name in metadata["alone_on_background"])
