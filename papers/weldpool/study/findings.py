"""The sentences that say what CNN-M's lead over BP is worth, worded by the verdicts of its controls."""

from common.data.registry import SIMULATED
from common.reporting.claims import FAILS, HOLDS, NO_DIFFERENCE, OURS, UNDECIDED, Claim, higher
from common.reporting.intervals import PERCENT
from common.study.plan import Results
from papers.weldpool.study.baselines import score_best_epoch
from papers.weldpool.study.experiments import BP, BY_RUN, CNN, PUBLISHED_ACCURACY, SHAPE_NEIGHBOR, THUMBNAILS

# What the outline behind BP's features encloses in each built-in dataset.
OUTLINED_REGIONS = {"tig304": "the arc's glow and not the pool", SIMULATED: "the pool"}
VERB_BY_VERDICT = {
    HOLDS: "beats",
    FAILS: "loses to",
    NO_DIFFERENCE: "matches",
    UNDECIDED: "is not shown to beat",
}


def compare_with_thumbnails(results: Results) -> tuple[Claim, Claim]:
    """Test whether CNN-M beats the thumbnails on the random split, and on unseen runs."""

    def compare_scores(protocol: str, suffix: str) -> Claim:
        scores = results[CNN + suffix].score(), results[THUMBNAILS + suffix].score()
        return higher(f"CNN-M tests better than {THUMBNAILS} {protocol}", OURS, *scores)

    return compare_scores("on the random split", ""), compare_scores("on runs that neither saw", BY_RUN)


def describe_lead_over_bp(results: Results, dataset_name: str) -> str:
    """Describe CNN-M's lead over BP on the random split, beside the lead that thumbnails have too."""
    bp_score = score_best_epoch(results[BP])
    lead = higher("CNN-M tests better than BP", OURS, results[CNN].score(), bp_score)
    thumbnail_lead = higher("Thumbnails test better than BP", OURS, results[THUMBNAILS].score(), bp_score)
    random_split_claim, unseen_run_claim = compare_with_thumbnails(results)
    published = PUBLISHED_ACCURACY["test"]
    published_lead = PERCENT.format_difference(published[CNN] - published[BP], is_signed=True)
    region = OUTLINED_REGIONS.get(dataset_name)
    setting = f"{dataset_name}, where BP's features measure {region}" if region else dataset_name
    sentences = [
        f"On {setting}, CNN-M's lead over BP's best epoch is {lead.effect_text}; the paper's is "
        f"{published_lead}.",
        f"The lead of a nearest neighbor on {THUMBNAILS} is {thumbnail_lead.effect_text}: it scores "
        f"{PERCENT.format_value(results[THUMBNAILS].score().value)}, against "
        f"{PERCENT.format_value(results[SHAPE_NEIGHBOR].score().value)} on BP's three features.",
    ]
    if lead.verdict == thumbnail_lead.verdict == HOLDS and random_split_claim.verdict != HOLDS:
        sentences.append("So the lead on this random split is no evidence that the task needs a CNN.")
    sentences.append(
        f"CNN-M {VERB_BY_VERDICT[random_split_claim.verdict]} the thumbnails on that split, at "
        f"{random_split_claim.effect_text}, and {VERB_BY_VERDICT[unseen_run_claim.verdict]} them on unseen "
        f"runs, at {unseen_run_claim.effect_text}."
    )
    return " ".join(sentences)
