import os
import subprocess
import sys

import pytest

# As Jupyter's backend does when the first figure loads it.
BACKEND = """
import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas
matplotlib.interactive(True)
"""
CELLS = """
import matplotlib, fairstats as fs
matplotlib.rcParams["font.size"] = 20
fs.fair_audit(fs.datasets.load("wages"), prediction="wage", sensitive="gender").plot()
print(matplotlib.is_interactive(), matplotlib.rcParams["font.size"])
"""


@pytest.mark.end_to_end
def test_a_first_plot_leaves_a_notebook_able_to_show_the_next(tmp_path):
    (tmp_path / "inline.py").write_text(BACKEND)
    settings = os.environ | {"MPLBACKEND": "module://inline"}
    shown = subprocess.check_output([sys.executable, "-c", CELLS], cwd=tmp_path, env=settings, text=True)
    assert shown.split() == ["True", "20.0"]
