"""The metrics and verdicts of all papers, from the `results.json` of each study."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from common.errors import UserError
from common.migrations import get_comparison_results
from common.paper import list_installed_papers, load_paper
from common.reporting.claims import OURS, RESULTS_FORMAT, VERDICT_RULE, VERDICTS
from common.reporting.html import Block, Link, Section, Table, Text
from common.reporting.undecided import UNDECIDED_CAPTION, UNDECIDED_HEADER, Explanation

# The directories of a paper's studies, under `runs/<paper>`.
REPRODUCE = "reproduce"
COMPARE = "compare"
FULL_SIZE = "full-size"

HEADLINE_HEADER = "Paper", "Metric", "Tested", "Published", "Ours (95% interval)", "Trivial baseline", "Scale"
COMPARISON_HEADER = "Ours (95% interval)", "Baseline (95% interval)", "Difference"
PAPER_EFFECT_HEADER = "Paper's effect, and our interval"
RECORD_HEADER = "Paper", "Study", "Command", "Commit", "Hardware"
EXPERIMENT_HEADER = "Experiment", "Protocol", "Test (95% interval)", "Seconds per trial"
# A headline stores an estimate and its protocol as one text: "78.3% (75.5 to 80.8) on random folds".
ESTIMATE_AND_PROTOCOL = re.compile(r"(.+?\)) (.+)")

JSONObject = dict[str, Any]


class ClaimRow(NamedTuple):
    """The table cells of one claim."""

    text: str
    published: str
    ours: str
    baseline: str
    difference: str
    paper_effect: str
    verdict: str


@dataclass
class PaperResults:
    """The finished studies of one paper."""

    name: str
    studies: dict[str, JSONObject]  # The content of each `results.json`, by directory name.

    def get_study_runs(self, study_name: str) -> dict[str, JSONObject]:
        """Return the results of a study by dataset name, or nothing if the study has not run."""
        return self.studies[study_name]["sets"] if study_name in self.studies else {}

    def get_headline(self, study_name: str) -> JSONObject | None:
        """Return the headline of the first dataset that has one."""
        headlines = (study_run.get("headline") for study_run in self.get_study_runs(study_name).values())
        return next(filter(None, headlines), None)

    @property
    def scale(self) -> str:
        """The scale of `reproduce`, marked if a claim of the paper rests on an indicative run."""
        is_indicative = any(
            study_run["indicative"] and _select_claims(study_run, is_extra=False)
            for study_run in self.get_study_runs(REPRODUCE).values()
        )
        scale = self.studies[REPRODUCE]["scale"]
        return f"{scale}, only indicative" if is_indicative else scale

    def count_verdicts(self) -> list[int]:
        """Count the paper's own claims for each of `VERDICTS`."""
        counts = Counter(
            claim["verdict"]
            for study_run in self.get_study_runs(REPRODUCE).values()
            for claim in _select_claims(study_run, is_extra=False)
        )
        return [counts[verdict] for verdict in VERDICTS]

    def iterate_headline_rows(self) -> Iterator[tuple[str, ...]]:
        """Yield the rows of `HEADLINE_HEADER`: under the paper's protocol, and then on unseen groups."""
        for study_name in (REPRODUCE, FULL_SIZE):
            if not (headline := self.get_headline(study_name)):
                continue
            scale = self.scale if study_name == REPRODUCE else "full, main experiments only"
            estimate, protocol = _split_estimate(headline["ours"])
            baseline = headline.get("baseline", "")
            yield self.name, headline["figure"], protocol, headline["paper"], estimate, baseline, scale
            if headline["new_groups"]:
                estimate, protocol = _split_estimate(headline["new_groups"])
                yield "", "", protocol, "", estimate, headline.get("new_groups_baseline", ""), ""

    def iterate_record_rows(self) -> Iterator[tuple[str, ...]]:
        """Yield a row of `RECORD_HEADER` for each study. Formats 1 and 2 stored no provenance."""
        for study_name, study in self.studies.items():
            if "hardware" in study:
                commit, separator, suffix = (study["commit"] or "").partition("-")
                short_commit = commit[:7] + separator + suffix
                yield (
                    self.name,
                    study_name,
                    study["command"],
                    short_commit,
                    _format_hardware(study["hardware"]),
                )

    def iterate_baseline_rows(self, first_claim_only: bool) -> Iterator[tuple[str, ...]]:
        """Yield a row for each claim about the recipe `best`, or for the first claim on each dataset."""
        study_runs = get_comparison_results(self.studies.get(COMPARE), self.studies.get(REPRODUCE))
        for study_run in study_runs.values():
            dataset_name, _, _ = study_run["description"].partition(":")
            suffix = " (simulated)" if "simulated" in dataset_name else ""
            claims = [claim for claim in study_run["claims"] if claim["paper"] == OURS]
            if first_claim_only and claims:
                claims = claims[0].get("parts") or claims[:1]
            for row in _iterate_claim_rows(claims):
                yield self.name, row.text + suffix, row.ours, row.baseline, row.difference, row.verdict

    def iterate_leaderboard_blocks(self) -> Iterator[Block]:
        """Yield the leaderboard of each dataset that has one, with its notes."""
        for name, study_run in self.get_study_runs(COMPARE).items():
            if leaderboard := study_run.get("leaderboard"):
                yield Text(f"{self.name}, on {_describe_study_run(name, study_run)}")
                yield Table(leaderboard["table"]["header"], leaderboard["table"]["rows"])
                yield Text(" ".join(leaderboard["notes"]))

    def iterate_blocks(self, include_experiments: bool) -> Iterator[Block]:
        """Yield the blocks of this paper's section."""
        yield from self._iterate_study_blocks(REPRODUCE, "", include_experiments)
        yield from self._iterate_study_blocks(FULL_SIZE, "The main experiments at full size, on ", True)
        if include_experiments:
            for name, study_run in self.get_study_runs(COMPARE).items():
                yield Text(f"The recipe best and its baselines, on {_describe_study_run(name, study_run)}")
                yield _build_experiment_table(study_run)

    def _iterate_study_blocks(
        self, study_name: str, description_prefix: str, include_experiments: bool
    ) -> Iterator[Block]:
        overrides = self.studies.get(study_name, {}).get("changed_settings", {})
        for index, (name, study_run) in enumerate(self.get_study_runs(study_name).items()):
            yield Text(description_prefix + _describe_study_run(name, study_run))
            if index == 0 and overrides:
                assignments = ", ".join(f"{key} = {value}" for key, value in overrides.items())
                yield Text(f"Not the paper's settings: {assignments}.", is_warning=True)
            yield from _iterate_finding_blocks(study_run)
            yield from _iterate_claim_tables(study_run)
            if include_experiments:
                yield _build_experiment_table(study_run)


def _iterate_finding_blocks(study_run: JSONObject) -> Iterator[Block]:
    """Yield a study's findings and its headline."""
    yield from map(Text, study_run.get("findings", []))
    if study_run.get("headline"):
        yield Text(study_run["headline"]["sentences"])


def _iterate_claim_tables(study_run: JSONObject) -> Iterator[Table]:
    """Yield the paper's claims, the explanations of those undecided, and our further questions."""
    columns = "Published", *COMPARISON_HEADER, PAPER_EFFECT_HEADER, "Verdict"
    if paper_claims := _select_claims(study_run, is_extra=False):
        yield Table(("The paper's claim", *columns), list(_iterate_claim_rows(paper_claims)))
    claim_texts = {claim["claim"] for claim in paper_claims}
    explanations = [Explanation(**entry) for entry in study_run.get("undecided", [])]
    if explanations := [explanation for explanation in explanations if explanation.claim in claim_texts]:
        yield Table(UNDECIDED_HEADER, explanations)
    if extra_claims := _select_claims(study_run, is_extra=True):
        yield Table(("Our own question", *columns), list(_iterate_claim_rows(extra_claims)))


def _format_hardware(hardware: JSONObject) -> str:
    cpu_text = f"{hardware['machine']} with {hardware['cpu_kernels']}"
    return f"{hardware['gpu']}, {cpu_text}" if hardware["gpu"] else cpu_text


def _split_estimate(text: str) -> tuple[str, str]:
    """Split a headline's text into the estimate and the protocol."""
    if match := ESTIMATE_AND_PROTOCOL.fullmatch(text):
        estimate, protocol = match.groups()
        return estimate, protocol
    return text, ""


def _describe_study_run(name: str, study_run: JSONObject) -> str:
    description = study_run["description"]
    if not description.startswith(f"{name}:"):
        description = f"{name}; {description}"
    return f"{description}; only indicative." if study_run["indicative"] else f"{description}."


def _select_claims(study_run: JSONObject, is_extra: bool) -> list[JSONObject]:
    """Select the paper's own claims or, with `is_extra`, our further questions about its method."""
    return [
        claim
        for claim in study_run["claims"]
        if claim["paper"] != OURS and claim.get("extra", False) == is_extra
    ]


def _iterate_claim_rows(claims: list[JSONObject], prefix: str = "") -> Iterator[ClaimRow]:
    """Yield a row for each claim, followed by the rows of its subclaims."""
    for claim in claims:
        text = f"{claim['claim']} ({claim['note']})" if claim.get("note") else claim["claim"]
        ours, _, baseline = claim["ours"].partition(" against ")
        paper_effect = claim.get("paper_effect_in_interval", "")
        yield ClaimRow(
            prefix + text, claim["paper"], ours, baseline, claim["difference"], paper_effect, claim["verdict"]
        )
        yield from _iterate_claim_rows(claim.get("parts", []), "– ")


def _build_experiment_table(study_run: JSONObject) -> Table:
    rows = [
        (name, experiment["protocol"], experiment["test"], f"{experiment['seconds']:.1f}")
        for name, experiment in study_run["rows"].items()
        if experiment["listed"]
    ]
    return Table(EXPERIMENT_HEADER, rows)


def _read_results(path: Path) -> JSONObject:
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format"] > RESULTS_FORMAT
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged; run its study again") from None
    if is_newer:
        raise UserError(f"{path} has format {content['format']}, which needs a newer fieldnets")
    return content


def collect_results(runs_directory: Path) -> list[PaperResults]:
    """Read the finished studies of each installed paper that has any."""
    results = []
    for paper_name in list_installed_papers():
        studies = {}
        for study_name in (REPRODUCE, COMPARE, FULL_SIZE):
            path = runs_directory / paper_name / study_name / "results.json"
            if path.exists():
                studies[study_name] = _read_results(path)
        if studies:
            results.append(PaperResults(paper_name, studies))
    if not results:
        raise UserError(f"{runs_directory} holds no finished study; run `reproduce` first")
    return results


def build_headline_table(results: list[PaperResults]) -> Table:
    """Build the table of each paper's main metric, as published and as reproduced."""
    return Table(HEADLINE_HEADER, [row for paper in results for row in paper.iterate_headline_rows()])


def build_baseline_table(results: list[PaperResults], first_claim_only: bool = False) -> Table:
    """Build the table that compares the recipe `best` with its baselines."""
    rows = [row for paper in results for row in paper.iterate_baseline_rows(first_claim_only)]
    return Table(("Paper", "Claim", *COMPARISON_HEADER, "Verdict"), rows)


def _build_verdict_section(results: list[PaperResults]) -> Section:
    reproduced = [paper for paper in results if REPRODUCE in paper.studies]
    header = "Paper", "Scale", *map(str.capitalize, VERDICTS)
    rows = [(paper.name, paper.scale, *paper.count_verdicts()) for paper in reproduced]
    if len(rows) > 1:
        rows.append(
            ("all", "", *map(sum, zip(*(paper.count_verdicts() for paper in reproduced), strict=True)))
        )
    blocks: list[Block] = [Table(header, rows)]
    if missing_names := sorted(set(list_installed_papers()) - {paper.name for paper in reproduced}):
        blocks.append(Text(f"Not yet reproduced: {', '.join(missing_names)}.", is_warning=True))
    return Section("The papers' claims", [*blocks, Text(VERDICT_RULE), Text(UNDECIDED_CAPTION)])


def build_overview(results: list[PaperResults], is_html: bool) -> list[Section]:
    """Build the overview. As HTML it links to each report; as Markdown it lists their experiments."""
    sections = []
    headline_table = build_headline_table(results)
    if headline_table.rows:
        sections.append(Section("The papers' results", [headline_table]))
    sections.append(_build_verdict_section(results))
    baseline_table = build_baseline_table(results)
    if baseline_table.rows:
        sections.append(Section("The recipe best and its baselines", [baseline_table]))
    if leaderboard_blocks := [block for paper in results for block in paper.iterate_leaderboard_blocks()]:
        sections.append(Section("Leaderboards", leaderboard_blocks))
    for paper in results:
        blocks: list[Block] = [Text(f"{load_paper(paper.name).title}.")]
        if is_html:
            blocks += [
                Link(f"The report of {name}", f"{paper.name}/{name}/report.html") for name in paper.studies
            ]
        blocks += paper.iterate_blocks(include_experiments=not is_html)
        sections.append(Section(paper.name, blocks))
    if record_rows := [row for paper in results for row in paper.iterate_record_rows()]:
        sections.append(Section("Records", [Table(RECORD_HEADER, record_rows)]))
    return sections
