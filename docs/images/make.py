"""Redraw the manual's pictures from the examples that they follow: python docs/images/make.py

The pictures on the benchmarks page are drawn by the scripts in benchmarks/.
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A Python block, and the path of the image that directly follows it, if any.
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\s*!\[[^\]]*\]\((\S+)\))?", re.DOTALL)


def save_current_figure(path: Path) -> None:
    """Write the current figure as a PNG with 256 colours, which keeps the file small."""
    figure = plt.gcf()
    figure.set_dpi(120)
    figure.canvas.draw()
    picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
    picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(path, optimize=True)
    plt.close(figure)


def redraw(page: Path) -> None:
    """Run the examples of a page that has pictures, and save each picture."""
    examples = EXAMPLE.findall(page.read_text("utf-8"))
    if not any(image for _, image in examples):
        return
    variables = {"__name__": page.stem}
    for code, image in examples:
        exec(code, variables)
        if image:
            save_current_figure(page.parent / image)


if __name__ == "__main__":
    plt.switch_backend("agg")
    for page in PAGES:
        redraw(page)
