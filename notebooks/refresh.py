"""Run the notebooks with this interpreter, and store their outputs: python notebooks/refresh.py"""

import base64
import io
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))

# A progress bar would leave blank lines among the outputs.
_PREAMBLE = "import svmopt.display.progress; svmopt.display.progress.DELAY = 3600"


def execute(path: Path, epilogue: str = "") -> nbformat.NotebookNode:
    """Return the notebook with fresh outputs. `epilogue` runs after it, and is not stored."""
    notebook = nbformat.read(path, as_version=4)
    cells = notebook.cells
    first = nbformat.v4.new_code_cell(_PREAMBLE)
    last = nbformat.v4.new_code_cell(epilogue)
    notebook.cells = [first, *cells, last]
    with TemporaryDirectory() as folder:
        local = {"transport": "ipc", "ip": f"{folder}/kernel"} if os.name == "posix" else {}
        # With no directories to search, "python3" is this interpreter and not a registered one.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **local)
        client = NotebookClient(notebook, km=manager, record_timing=False, coalesce_streams=True)
        client.execute(cleanup_kc=True)
    notebook.cells = cells
    return notebook


def with_256_colours(png: str) -> str:
    """Return a base64-encoded PNG image, reduced to a palette of 256 colours."""
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    file = io.BytesIO()
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(file, "png")
    return base64.b64encode(file.getvalue()).decode()


def tidy(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Number the cells from 1 and reduce each picture to 256 colours, to keep the file small."""
    code = (cell for cell in notebook.cells if cell.cell_type == "code")
    for count, cell in enumerate(code, start=1):
        cell.execution_count = count
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = with_256_colours(output.data["image/png"])
    return notebook


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        nbformat.write(tidy(execute(path)), path)
        print(path.name)
