from common.cli.train import main
from papers.hazmat.paper import PAPER

if __name__ == "__main__":
    raise SystemExit(main(PAPER))
