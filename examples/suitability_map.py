"""Draw docs/images/suitability.png by running the presence-only guide, which saves it."""

import re
from contextlib import chdir
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"

if __name__ == "__main__":
    guide = (DOCS / "presence-only.md").read_text()
    with chdir(DOCS / "images"):
        exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), {})
