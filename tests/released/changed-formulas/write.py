"""Saves models whose formulas mean something else today, with their predictions. Run it with fb86163 on the path."""

from pathlib import Path

import numpy as np
import pandas as pd

import fairstats as fs

HERE = Path(__file__).parent
PLAIN = {"sensitive": "s", "eps": 0.5}

i = np.arange(1, 61)
rows = pd.DataFrame({"x": 20 + (i * 37) % 61, "k": (i * i) % 7 % 4 + (i % 5 == 0), "flag": i % 11 < 5})
rows = rows.assign(g=np.array(list("abc"))[i % 3], s=np.array(list("fm"))[i % 2])
rows = rows.assign(y=(np.sin(i) + rows.x / 10 + rows.k).round(3), left=np.where(i % 13 < 8, "yes", "no"))

models = {
    "position": fs.fair_ols("y ~ x + relevel(g, ref=2)", rows, **PLAIN),
    "precedence": fs.fair_ols("y ~ x + I(flag == flag & (k > 1)) + I(k > 1 & flag)", rows, **PLAIN),
    "scale": fs.fair_ols("y ~ scale(x, 40, 10) + scale(k) + scale(x * k, center=False)", rows, **PLAIN),
    "response": fs.fair_glm("relevel(left, ref='yes') ~ x + k", rows, **PLAIN),
    "attribute": fs.fair_ols("y ~ x + k", rows, sensitive="relevel(g, ref=2)", eps=0.5),
}
for name, model in models.items():
    model.save(HERE / f"{name}.fairstats")
predictions = {name: model.predict(rows) for name, model in models.items()}
rows.assign(**predictions).to_csv(HERE / "predictions.csv", index=False)
