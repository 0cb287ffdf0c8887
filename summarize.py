"""Add summaries to a dataset, like `dsg summarize`. It can be killed and started again.

python summarize.py DATA --preset small
python summarize.py DATA --llm openai-batch:MODEL --dry-run
"""

import sys

from dsg.cli import main

if __name__ == "__main__":
    sys.exit(main(["summarize", *sys.argv[1:]]))
