"""``jfault evaluate``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from jfault.cli import options, terminal
from jfault.data.facts import Facts

if TYPE_CHECKING:
    from jfault.metrics import Evaluation


@options.with_facts
def evaluate(
    context: typer.Context,
    data: Annotated[
        str | None,
        typer.Argument(metavar="DATA", help="A manifest with labels, or a folder with one subfolder per class."),
    ] = None,
    manifest: Annotated[
        str | None, options.text("--manifest", "CSV", "Another way to give a manifest as DATA.")
    ] = None,
    model: options.ModelFolder = "pretrained",
    baseline: options.Baseline = None,
    as_json: options.Json = False,
    *,
    facts: Facts,
) -> None:
    """Score a model on labelled data.

    A vibration recording gets one verdict. A process table gets one for each row, and its rows outside the manifest's
    onset and end count as normal. `unknown` counts as wrong, and in a table as an alarm. Use data that the model was
    not trained on.

    \b
    Examples:
      jfault evaluate labelled.csv
      jfault evaluate by-class/ --model pump-model --rate 12000 --json
    """
    data = data or manifest
    if not data or manifest not in (None, data):
        context.fail("Give DATA, a manifest or a folder, once.")

    from jfault.data.sources import entries
    from jfault.workflows import evaluation

    healthy = options.healthy(baseline, facts, entries(data, **facts) if baseline else ())
    result = evaluation.evaluate(options.open_model(model), data, baseline=healthy, **facts)
    for failure in result.failures:
        terminal.fail(f"{failure.path}: {failure.error}")
    if as_json:
        terminal.write(terminal.strict_json(result.as_json(), indent=2))
    else:
        _show(result)
    raise typer.Exit(1 if result.failures else 0)


def _show(result: Evaluation) -> None:
    left_out = f", without the {len(result.failures)} files that failed" if result.failures else ""
    total = sum(result.counts.values())
    terminal.say(f"Balanced accuracy {result.balanced_accuracy:.1%} on {total} {result.unit}{left_out}", bold=True)
    alarm = "raised an alarm" if result.unit == "rows" else "were given a named fault"
    if result.false_alarms is not None:
        terminal.say(f"False alarms: {result.false_alarms:.1%} of the normal {result.unit} {alarm}")
    if result.detected is not None and result.unit == "rows":
        terminal.say(f"Detected: {result.detected:.1%} of the faulty rows {alarm}")
    terminal.say()
    # A list of mistakes stays readable with twenty classes, where a matrix would not.
    rows = [("label", result.unit, "recall", "mistaken for")]
    for label, verdicts in result.confusion.items():
        wrong = sorted((verdict for verdict in verdicts if verdict != label), key=lambda verdict: -verdicts[verdict])
        mistakes = [f"{verdict} {verdicts[verdict]}" for verdict in wrong[:3]]
        mistakes += [f"others {sum(verdicts[verdict] for verdict in wrong[3:])}"] if wrong[3:] else []
        rows.append((label, str(result.counts[label]), f"{result.recall[label]:.1%}", ", ".join(mistakes)))
    terminal.table(rows, "<>><")
