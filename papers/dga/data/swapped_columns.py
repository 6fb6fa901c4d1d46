"""Detection of swapped ethane and ethylene columns, which occur in some published tables.

Acetylene forms only at temperatures at which oil releases far more ethylene than ethane. Samples without
acetylene are uninformative, because many healthy transformers contain mostly ethane.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

# A sample is informative if acetylene, and also ethane or ethylene, reach this concentration.
MIN_INFORMATIVE_PPM = 5
# One gas dominates if it exceeds the other by this factor.
MIN_DOMINANCE_RATIO = 1.5
# A warning needs this many ethane-dominant transformers, in total and for each ethylene-dominant one.
MIN_VOTE_RATIO = 3


def count_dominant_gases(gases: np.ndarray, transformer_ids: Sequence[Hashable]) -> tuple[int, int]:
    """Count the transformers with acetylene in which ethane dominates, and those in which ethylene does.

    `gases` has a row for each sample. Each transformer counts once, so that one atypical history cannot
    outweigh the rest of a fleet.
    """
    ethane, ethylene, acetylene = gases[:, 2:5].T
    ethane_dominates = ethane > MIN_DOMINANCE_RATIO * ethylene
    ethylene_dominates = ethylene > MIN_DOMINANCE_RATIO * ethane
    votes = ethane_dominates.astype(int) - ethylene_dominates
    informative_rows = np.flatnonzero(
        (acetylene >= MIN_INFORMATIVE_PPM) & (np.maximum(ethane, ethylene) >= MIN_INFORMATIVE_PPM)
    )
    votes_by_transformer: Counter[Hashable] = Counter()
    for row, vote in zip(informative_rows.tolist(), votes[informative_rows].tolist(), strict=True):
        votes_by_transformer[transformer_ids[row]] += vote
    totals = np.array(list(votes_by_transformer.values()))
    return int((totals > 0).sum()), int((totals < 0).sum())


def detect_swapped_columns(gases: np.ndarray, transformer_ids: Sequence[Hashable]) -> str:
    """Return a warning if ethane and ethylene appear to be swapped in `gases`, or else an empty string."""
    ethane_count, ethylene_count = count_dominant_gases(gases, transformer_ids)
    if ethane_count < MIN_VOTE_RATIO * max(ethylene_count, 1):
        return ""
    return (
        "ethane (C2H6) and ethylene (C2H4) may be exchanged: "
        f"{ethane_count} of {ethane_count + ethylene_count} units with "
        "acetylene have more ethane, which is rare. Check the columns, and assign them with "
        "--columns C2H6=HEADER,C2H4=HEADER"
    )
