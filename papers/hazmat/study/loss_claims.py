"""Claims about the loss curves as the paper plots them: on the training batches, with dropout noise."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from common.reporting.claims import Claim, create_untestable_claim, higher, lower, mark_as_extra
from common.reporting.html import Block, Table
from common.reporting.intervals import Estimate, Unit
from common.reporting.plots import plot_curves
from common.study.results import Result
from papers.hazmat.study.methods import DROPOUT, PSDROPOUT, MethodResults, get_network_config, pair_results
from papers.hazmat.study.metrics import LOSS_UNIT

TRAIN_LOSS_METRIC = "loss/train"
CLEAN_LOSS_METRIC = "clean_loss/train"
NOT_ASKED = "not asked"
STEP_UNIT = Unit(1, 0, " steps")
# The target loss is slightly above both minima, so that both curves cross it instead of touching it.
SHARED_LOSS_FACTOR = 1.05


class PaperValues(NamedTuple):
    """The paper's values of one metric, for PSdropout and for dropout."""

    psdropout: float
    dropout: float

    def scale_effect(self, our_dropout_value: float) -> float:
        """Return the paper's relative difference, applied to our value for dropout.

        A loss or a step count depends on the drive, so only its ratio carries over to another one.
        """
        return (self.psdropout / self.dropout - 1) * our_dropout_value


def estimate_min_loss(result: Result) -> Estimate:
    return result.estimate_over_seeds(_get_train_loss(result).min(1))


def compare_min_loss(
    condition: str,
    methods: MethodResults,
    variant: str,
    baseline: str,
    paper_values: PaperValues | None = None,
) -> Claim:
    first, second = map(estimate_min_loss, pair_results(methods, variant, baseline))
    return _create_claim(f"{condition}: it reaches a lower loss than {baseline}", first, second, paper_values)


def compare_steps_to_loss(
    condition: str,
    methods: MethodResults,
    variant: str,
    baseline: str,
    paper_values: PaperValues | None = None,
) -> Claim:
    """Compare the steps to a loss that both methods reach. The paper's levels are specific to its data."""
    pair = pair_results(methods, variant, baseline)
    target_loss = SHARED_LOSS_FACTOR * np.max([_get_train_loss(result).min(1) for result in pair], 0)
    first, second = (
        result.estimate_over_seeds(
            compute_steps_to_loss(*result.get_step_curve(TRAIN_LOSS_METRIC), target_loss)
        )
        for result in pair
    )
    text = f"{condition}: it reaches a shared loss sooner than {baseline}"
    return _create_claim(text, first, second, paper_values, STEP_UNIT)


def compare_final_loss(
    condition: str, methods: MethodResults, variant: str, paper_values: PaperValues
) -> Claim:
    """Compare the mean loss over the last cycle, which has one dropout phase and one masked phase."""
    epochs, _ = methods[variant].get_epoch_curve(TRAIN_LOSS_METRIC)
    is_last_cycle = epochs > epochs[-1] - sum(_get_phase_epochs(methods[variant]))
    first, second = (
        result.estimate_over_seeds(_get_train_loss(result)[:, is_last_cycle].mean(1))
        for result in pair_results(methods, variant, DROPOUT)
    )
    return _create_claim(f"{condition}: it ends lower than dropout", first, second, paper_values)


def compare_loss_fluctuation(condition: str, methods: MethodResults, variant: str) -> Claim:
    """Compare the mean absolute change of the loss between evaluations, in the second half of training."""

    def compute_fluctuation(result: Result) -> np.ndarray:
        loss = _get_train_loss(result)
        return np.abs(np.diff(loss, prepend=loss[:, :1])[:, loss.shape[1] // 2 :]).mean(1)

    text = f"{condition}: PSdropout's loss fluctuates less than dropout's, in the second half"
    return _compare_with_dropout(text, "drawn", methods, variant, compute_fluctuation)


def compare_clean_loss(condition: str, methods: MethodResults) -> Claim:
    """Compare the final loss without noise, to separate a better network from a less noisy measurement."""
    text = f"{condition}: measured without noise too, PSdropout ends lower than dropout"
    return mark_as_extra(_compare_with_dropout(text, NOT_ASKED, methods, PSDROPOUT, _get_final_clean_loss))


def compare_phase_losses(condition: str, result: Result) -> list[Claim]:
    """Return the claims that the loss falls in masked phases and rebounds after them."""
    fall_text = f"{condition}: a masked phase lies below the dropout phases on both sides"
    rebound_text = f"{condition}: the next dropout phase lies above it"
    phase_losses = compute_phase_losses(
        *result.get_epoch_curve(TRAIN_LOSS_METRIC), *_get_phase_epochs(result)
    )
    if phase_losses is None:
        reason = (
            "the curves do not resolve the phases: that takes 3 cycles, evaluated at the end of each phase"
        )
        return [create_untestable_claim(text, "drawn", reason) for text in (fall_text, rebound_text)]
    before, masked, after = phase_losses
    surrounding_mean = (before + after) / 2  # This mean cancels a linear trend.
    return [
        lower(
            fall_text,
            "drawn",
            result.estimate_over_seeds(masked),
            result.estimate_over_seeds(surrounding_mean),
            unit=LOSS_UNIT,
        ),
        higher(
            rebound_text,
            "drawn",
            result.estimate_over_seeds(after),
            result.estimate_over_seeds(masked),
            unit=LOSS_UNIT,
        ),
    ]


def compute_phase_losses(
    epochs: np.ndarray, loss: np.ndarray, counting_epochs: int, masked_epochs: int
) -> np.ndarray | None:
    """Return each seed's mean loss before, during and after a masked phase, as three rows.

    The first cycle is excluded, as the loss always falls steeply there. Return None if `epochs` does not
    include the ends of the phases.
    """
    phase_ends = np.cumsum(np.tile([counting_epochs, masked_epochs], int(epochs[-1])))
    phase_ends = phase_ends[phase_ends <= epochs[-1]]
    masked_phases = np.arange(3, len(phase_ends) - 1, 2)
    if not len(masked_phases) or not np.isin(phase_ends, epochs).all():
        return None
    phase_indices = np.searchsorted(phase_ends, epochs)
    phase_means = np.array([loss[:, phase_indices == phase].mean(1) for phase in range(len(phase_ends))])
    return np.array([phase_means[masked_phases + offset].mean(0) for offset in (-1, 0, 1)])


def compute_steps_to_loss(steps: np.ndarray, loss: np.ndarray, target_loss: float | np.ndarray) -> np.ndarray:
    """Return the step at which each seed's interpolated `loss` first reaches `target_loss`, or NaN."""
    crossing_steps = np.full(len(loss), np.nan)
    for seed, (curve, seed_target) in enumerate(
        zip(loss, np.broadcast_to(target_loss, len(loss)), strict=True)
    ):
        if (curve <= seed_target).any():
            crossing_index = int(np.argmax(curve <= seed_target))
            segment = [crossing_index, max(crossing_index - 1, 0)]
            crossing_steps[seed] = np.interp(seed_target, curve[segment], steps[segment])
    return crossing_steps


def build_loss_blocks(methods: MethodResults, paper_losses: Sequence[float]) -> list[Block]:
    """Build the loss plots, and a table that includes the steps to each of `paper_losses`."""

    def format_row(name: str, result: Result) -> tuple[str, ...]:
        steps, loss = result.get_step_curve(TRAIN_LOSS_METRIC)
        mean_steps = [compute_steps_to_loss(steps, loss, level).mean() for level in paper_losses]
        return (
            name,
            LOSS_UNIT.format_value(loss.min(1).mean()),
            f"{steps[loss.argmin(1)].mean():,.0f}",
            LOSS_UNIT.format_value(_get_final_clean_loss(result).mean()),
            *("not in every seed" if np.isnan(mean) else f"{mean:,.0f}" for mean in mean_steps),
        )

    step_headers = (f"Steps to the paper's {level}" for level in paper_losses)
    header = "Method", "Lowest loss", "At step", "Last loss without noise", *step_headers
    captions = {
        TRAIN_LOSS_METRIC: "Batch loss with noise, as in the paper. The band is the range over seeds.",
        CLEAN_LOSS_METRIC: "The same networks on fixed training samples, without noise.",
    }
    return [
        *(
            plot_curves(
                {name: result.get_step_curve(metric) for name, result in methods.items()},
                "training loss",
                text,
                "step",
            )
            for metric, text in captions.items()
        ),
        Table(header, [format_row(name, result) for name, result in methods.items()]),
    ]


def _get_train_loss(result: Result) -> np.ndarray:
    _, loss = result.get_epoch_curve(TRAIN_LOSS_METRIC)
    return loss


def _get_final_clean_loss(result: Result) -> np.ndarray:
    _, loss = result.get_epoch_curve(CLEAN_LOSS_METRIC)
    return loss[:, -1]


def _get_phase_epochs(result: Result) -> tuple[int, int]:
    network_config = get_network_config(result.config)
    return network_config.counting_epochs, network_config.masked_epochs


def _create_claim(
    text: str, first: Estimate, second: Estimate, paper_values: PaperValues | None, unit: Unit = LOSS_UNIT
) -> Claim:
    """Return the claim that `first` is lower than `second`, with the paper's relative effect if given."""
    if not paper_values:
        return lower(text, "stated", first, second, unit=unit)
    paper_text = f"{paper_values.psdropout:,} against {paper_values.dropout:,}"
    return lower(
        text, paper_text, first, second, unit=unit, paper_effect=paper_values.scale_effect(second.value)
    )


def _compare_with_dropout(
    text: str,
    paper_text: str,
    methods: MethodResults,
    variant: str,
    compute_metric: Callable[[Result], np.ndarray],
) -> Claim:
    estimates = (
        result.estimate_over_seeds(compute_metric(result))
        for result in pair_results(methods, variant, DROPOUT)
    )
    return lower(text, paper_text, *estimates, unit=LOSS_UNIT)
