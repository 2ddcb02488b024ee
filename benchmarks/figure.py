"""Run the Python of a guide, and save the `figure` that it draws.

python benchmarks/figure.py docs/regression.md docs/figures/regression.png
"""

import re
import sys
from pathlib import Path

if __name__ == "__main__":
    page, out = map(Path, sys.argv[1:])
    names: dict = {}
    exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8"))), names)
    names["figure"].savefig(out, dpi=110)
