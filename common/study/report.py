"""The sections of a study's HTML report: summary, method, the paper's tables, claims and details."""

from collections.abc import Iterator, Sequence

import numpy as np

from common.reporting.claims import VERDICT_RULE, Claim
from common.reporting.examples import to_data_url
from common.reporting.headline import summarize_verdicts
from common.reporting.html import Block, Claims, Effects, Section, Stages, Table, Text
from common.reporting.intervals import PERCENT, PLAIN
from common.reporting.undecided import UNDECIDED_CAPTION, UNDECIDED_HEADER, explain_undecided_claims
from common.study.results import FIT_RULE
from common.study.study_run import StudyRun

METHOD_SAMPLE_COUNT = 3


def build_report(study_runs: Sequence[StudyRun]) -> list[Section]:
    """Build the sections of the report on `study_runs`, in display order."""

    def format_title(study_run: StudyRun, title: str) -> str:
        return f"{title}: {study_run.study.name}" if len(study_runs) > 1 else title

    study_sections = [
        Section(format_title(study_run, section.title), section.blocks, section.is_collapsed)
        for study_run in study_runs
        if not study_run.only_main_rows
        for section in study_run.study.sections(study_run.results)
    ]
    appendix_sections = [
        Section(format_title(study_run, "Claims in figures"), [Claims(study_run.claims)], is_collapsed=True)
        for study_run in study_runs
        if study_run.claims
    ]
    appendix_sections += [
        Section(
            format_title(study_run, "All rows"),
            [_build_results_table(study_run)],
            is_collapsed=bool(study_run.claims),
        )
        for study_run in study_runs
    ]
    return [
        Section("In short", list(_build_summary_blocks(study_runs))),
        *(
            Section(format_title(study_run, "Leaderboard"), study_run.leaderboard.build_blocks())
            for study_run in study_runs
            if study_run.leaderboard
        ),
        *([_build_method_section(study_runs[0])] if list_paper_claims(study_runs) else []),
        *(section for section in study_sections if not section.is_collapsed),
        *_build_claim_sections(study_runs),
        *(section for section in study_sections if section.is_collapsed),
        *appendix_sections,
        _build_rule_section(study_runs),
    ]


def list_paper_claims(study_runs: Sequence[StudyRun]) -> list[Claim]:
    """List the claims that the paper makes, as opposed to our own."""
    return [claim for study_run in study_runs for claim in study_run.claims if claim.is_from_paper]


def summarize_findings(study_runs: Sequence[StudyRun]) -> list[str]:
    """Return the studies' findings, then the main metric, the verdicts and the metric on unseen groups."""
    findings = [finding for study_run in study_runs for finding in study_run.findings]
    headline = next(filter(None, (study_run.headline for study_run in study_runs)), None)
    claims = list_paper_claims(study_runs)
    reproduction, generalization = headline.format_sentences() if headline else ("", "")
    verdict_summary = summarize_verdicts(claim.verdict for claim in claims) if claims else ""
    return [*findings, *filter(None, (reproduction, verdict_summary, generalization))]


def _build_summary_blocks(study_runs: Sequence[StudyRun]) -> Iterator[Block]:
    yield from map(Text, summarize_findings(study_runs) or _describe_leading_claims(study_runs))
    yield Text(
        " ".join(f"{study_run.describe()}. {study_run.study.preface}".strip() for study_run in study_runs)
    )
    warnings = [note for study_run in study_runs for note in study_run.data.samples.notes]
    if any(study_run.data.is_simulated for study_run in study_runs):
        warnings.append("Simulated data shows how the method behaves, not how it does on real equipment.")
    overrides = {
        key: value for study_run in study_runs for key, value in study_run.effective_overrides.items()
    }
    if overrides:
        overrides_text = ", ".join(f"{key} = {value}" for key, value in overrides.items())
        warnings.append(f"Not the paper's config, so the verdicts are only indicative: {overrides_text}.")
    yield from (Text(warning, is_warning=True) for warning in dict.fromkeys(warnings))


def _describe_leading_claims(study_runs: Sequence[StudyRun]) -> Iterator[str]:
    """Describe each study's first claim, for a report that tests no paper, such as a baseline comparison."""
    for leading_claim in (study_run.claims[0] for study_run in study_runs if study_run.claims):
        for claim in leading_claim.subclaims or [leading_claim]:
            measurement = f" We measured {claim.comparison_text}." if claim.comparison_text else ""
            yield f'Our claim "{claim.text}" gets the verdict "{claim.verdict}".{measurement}'


def _build_method_section(study_run: StudyRun) -> Section:
    """Build the section that shows a few samples after each stage of preprocessing."""
    data = study_run.data
    preprocess_config = data.paper.resolve_auto_values(data.paper.config().preprocess, data.samples)
    # Take the midpoints of equal segments of the dataset.
    indices = np.linspace(1, len(data.samples) - 1, 2 * METHOD_SAMPLE_COUNT + 1)[1::2].astype(int).tolist()
    stages = [data.paper.render_stages(data.samples, index, preprocess_config) for index in indices]
    rows = []
    for index, images in zip(indices, stages, strict=True):
        caption = "" if data.paper.quantities else data.samples.targets[index]
        rows.append((caption, list(map(to_data_url, images.values()))))
    return Section("The method", [Stages(list(stages[0]), rows)])


def _build_claim_sections(study_runs: Sequence[StudyRun]) -> Iterator[Section]:
    if paper_claims := list_paper_claims(study_runs):
        yield Section("The paper's claims", [Effects(paper_claims)])
    if explanations := explain_undecided_claims(paper_claims):
        yield Section("Undecided claims", [Table(UNDECIDED_HEADER, explanations, UNDECIDED_CAPTION)])
    blocks: list[Block] = []
    for study_run in study_runs:
        if our_claims := [claim for claim in study_run.claims if not claim.is_from_paper]:
            blocks.append(Effects(our_claims, f"On {study_run.study.name}" if len(study_runs) > 1 else ""))
    if blocks:
        yield Section("Our own questions", blocks)


def _build_rule_section(study_runs: Sequence[StudyRun]) -> Section:
    blocks: list[Block] = [Text(VERDICT_RULE), Text(FIT_RULE)]
    rows = (row for study_run in study_runs for row in study_run.rows)
    if exceptions := {row.name: row.fit_exception for row in rows if row.fit_exception}:
        blocks.append(Table(("Row", "Why it is an exception"), list(exceptions.items())))
    return Section("How verdicts are reached", blocks, is_collapsed=True)


def _build_results_table(study_run: StudyRun) -> Table:
    is_regression = bool(study_run.data.paper.quantities)
    metric_name = "MSE" if is_regression else "accuracy"
    unit = PLAIN if is_regression else PERCENT
    header = (
        "Row",
        "Protocol",
        f"Test {metric_name} (95% interval)",
        f"Training {metric_name}",
        "Seconds per trial",
    )
    rows = [
        (
            row_name,
            result.protocol,
            unit.format_estimate(result.score()),
            unit.format_value(result.score("train").value),
            f"{result.seconds_per_trial:.1f}",
        )
        for row_name, result in study_run.results.items()
        if result.row.is_listed
    ]
    return Table(header, rows)
