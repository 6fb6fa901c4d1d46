"""`python -m papers.<paper>.reproduce`"""

import pkgutil
from collections.abc import Sequence

from common.cli.parser import entry_point
from common.cli.study import StudyCommand
from common.paper import Paper


@entry_point
def main(paper: Paper, arguments: Sequence[str] | None = None) -> int:
    purpose = "Rerun the paper's experiments and test its claims."
    command = StudyCommand(paper, "reproduce", purpose, paper.reproduce_dataset)
    command.parser.add_argument(
        "--scale", choices=("quick", "full"), help="full uses the paper's config, and quick a smaller one"
    )
    command.parser.add_argument("--main", action="store_true", help="run only the main experiments")
    command.parse_arguments(arguments)
    command.overrides.list_explicit_keys(paper.config())  # Validate them before the slow import of torch.
    command.check_output_directory()
    return command.run_study(pkgutil.resolve_name(paper.study))
