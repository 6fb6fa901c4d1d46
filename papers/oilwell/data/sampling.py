"""The grouping and duplicate detection of cards."""

from dataclasses import replace

import numpy as np

from common.data.samples import Samples
from common.data.sampling import Sampling
from common.migrations import to_format_2_card
from papers.oilwell.data.cards import Card


class OilWellSampling(Sampling):
    """The rules that group cards by well, and that identify a card across units."""

    def assign_groups(self, samples: Samples) -> Samples:
        from papers.oilwell.data.groups import (
            compute_group_names,  # scipy is slow to import
        )

        return replace(samples, groups=compute_group_names(samples.raw))

    def get_digest_content(self, raw: Card) -> tuple:
        return to_format_2_card(raw)

    def get_duplicate_key(self, raw: Card) -> tuple[np.ndarray, ...]:
        """Return the card's quantized shape, which is the same in any units.

        The offset of pi keeps round numbers away from the quantization steps.
        """
        signals = raw.position, raw.load
        if raw.error:
            return signals
        return tuple(np.floor((signal - signal.min()) / np.ptp(signal) * 1000 + np.pi) for signal in signals)
