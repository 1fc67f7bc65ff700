"""Score a finished map against a reference."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from engine import cli
from engine.progress import Progress


def job(arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
    parser = cli.Parser("assess", __doc__)
    add = parser.add_argument
    add("result", help="a map of classes or of roads")
    add("reference", help="a raster, polygons, points or road lines, in any coordinate system")
    add("--field", metavar="NAME", help="the field with each feature's class, as a name or a value")
    add("--width", type=cli.positive, default=7.0, metavar="METRES", help="of road lines (%(default)g)")
    add("--skip-unmatched", action="store_true", help="leave out reference classes that the map lacks")
    add("--report", type=Path, metavar="X.html")
    add("--disagreement", type=Path, metavar="X.tif", help="a layer of where the two differ")
    add("--json", action="store_true", help="print every figure as JSON")
    parser.add_reading(bands=False)
    parser.add_reading(prefix="reference-", bands=False)
    given = parser.parse_args(arguments)

    from engine.evaluation.comparison import Comparison, assess
    from engine.reports.text import score_lines

    found = assess(
        Comparison(
            given.result,
            given.reference,
            given.field,
            given.width,
            given.skip_unmatched,
            given.report,
            given.disagreement,
            cli.reading_options(vars(given)),
            cli.reading_options(vars(given), "reference_"),
        ),
        progress,
    )
    figures = asdict(found)
    figures = figures.pop("scores") | figures
    lines = score_lines(found.scores)
    if network := found.network:
        lines.append(
            f"Completeness {network.completeness:.3f}, correctness {network.correctness:.3f}, APLS {network.apls:.3f}."
        )
    if found.matched_by_value:
        lines.append(f"The reference's numbers were read as: {', '.join(found.matched_by_value)}.")
    if found.left_out:
        lines.append(f"Left out, as the map lacks them: {', '.join(found.left_out)}.")
    progress.note(json.dumps(figures) if given.json else "\n".join(lines))
    return figures


if __name__ == "__main__":
    cli.run(job)
