"""Tables as the manual shows them."""

import pandas as pd


def markdown(cells: pd.DataFrame) -> str:
    """A frame of texts, with its index as the first column."""
    rows = [[cells.index.name, *cells.columns], ["---", *["---:"] * cells.shape[1]]]
    rows += [[name if " " in name or "`" in name else f"`{name}`", *row] for name, row in cells.fillna("").iterrows()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
