"""Export a model to ONNX, for use without LandGraph."""

from collections.abc import Sequence
from pathlib import Path

from engine import cli
from engine.errors import OptionError
from engine.progress import Progress


def job(arguments: Sequence[str], progress: Progress) -> None:
    parser = cli.Parser("export", __doc__)
    parser.add_model()
    parser.add_argument("--out", type=Path, required=True, metavar="X.onnx")
    parser.add_argument("--size", type=cli.count, default=1024, metavar="PIXELS", help="of a tile's side (%(default)s)")
    given = parser.parse_args(arguments)
    if given.size % 32 or given.size > 4096:
        raise OptionError("--size is a multiple of 32, up to 4096.")

    from engine.files import check_suffix
    from engine.inference.onnx_export import export
    from engine.models import file as model_file

    check_suffix(given.out, "an ONNX model", ".onnx")
    agreement = export(model_file.load(model_file.named(given.model)), given.size, given.out)
    progress.note(f"Wrote {given.out}. ONNX Runtime and torch agree on {agreement:.3%} of a test scene's pixels.")


if __name__ == "__main__":
    cli.run(job)
