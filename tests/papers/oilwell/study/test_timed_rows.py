from papers.oilwell.paper import PAPER
from papers.oilwell.study.claims import TIME_RANKINGS
from papers.oilwell.study.experiments import Experiments


def test_rows_are_timed_exactly_where_a_claim_compares_their_time():
    experiments = Experiments(PAPER.config())
    expected_names = {
        experiments.row_names[ranking.title, label]
        for ranking in TIME_RANKINGS
        for label in (ranking.winner, *ranking.losers)
    }
    assert {row.name for row in experiments.rows if row.is_timed} == expected_names
