"""The warning that training gives if the background alone separates species."""

from common.inference.model import ModelCard
from common.reporting.html import Section, Text
from common.reporting.presenter import RunReview
from common.utils.text import format_list


def review_background_leakage(card: ModelCard) -> RunReview:
    """Return a warning about the background clusters in the model `card`, if it lists any."""
    clusters = card.facts["told_by_background"]
    isolated_species = card.facts["alone_on_background"]
    if not clusters:
        return RunReview(metrics={"told_by_background": []})
    cluster_text = "; ".join(format_list(cluster, 5) for cluster in clusters[1:6])
    if len(clusters) > 6:
        cluster_text += "; and more"
    lines = [
        f"The background alone separates these species from {format_list(clusters[0], 3)}: {cluster_text}.",
        "The test accuracy may be optimistic, and any leaf on such a background may get that label.",
        "Add at least two photos of other species on the same background.",
    ]
    if isolated_species:
        lines.append(f"Until then, no prediction of {format_list(isolated_species, 5)} will be `ok`.")
    section = Section("Background leakage", [Text(" ".join(lines), is_warning=True)])
    return RunReview("\n".join(lines), {"told_by_background": clusters}, [section])
