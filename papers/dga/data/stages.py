"""Bar charts of an oil test at each preprocessing stage."""

import numpy as np

from common.data.bar_chart import draw_bar_chart
from papers.dga.config import PreprocessConfig
from papers.dga.data.oil_test import OilTest
from papers.dga.data.preprocess import compute_gas_fractions, compute_network_inputs, impute_fault_gases
from papers.dga.standards.gases import FAULT_GASES

# The chart of log concentrations spans 1 to 100,000 ppm.
MAX_LOG10_PPM = 5
MAX_FEATURE_VALUE = 10


def render_stages(oil_test: OilTest, config: PreprocessConfig) -> dict[str, np.ndarray]:
    """Return an RGB bar chart for each preprocessing stage of `oil_test`, keyed by its title."""
    gases = impute_fault_gases([oil_test])
    stages = {
        f"log ppm of {', '.join(FAULT_GASES)}": draw_bar_chart(np.log10(1 + gases[0]), 0, MAX_LOG10_PPM),
        "shares": draw_bar_chart(compute_gas_fractions(gases)[0], 0, 1),
    }
    if config.features == "rich":
        stages["features"] = draw_bar_chart(
            compute_network_inputs(gases, config)[0], -MAX_FEATURE_VALUE, MAX_FEATURE_VALUE
        )
    return stages
