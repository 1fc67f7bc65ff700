"""Copy a dataset, with a model settling what its training labels leave open."""

from collections.abc import Sequence
from pathlib import Path

from engine import cli
from engine.progress import Progress


def job(arguments: Sequence[str], progress: Progress) -> None:
    parser = cli.Parser("relabel", __doc__)
    add = parser.add_argument
    parser.add_model()
    add("--data", type=Path, required=True, metavar="DIR")
    add("--classes", nargs="+", required=True, metavar="NAME", help="the classes that the model is good at")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--flips", action="store_true", help="average the four mirror images")
    parser.add_device()
    given = parser.parse_args(arguments)

    from engine.datasets.relabelling import write_relabelled
    from engine.inference.segmenter import Segmenter
    from engine.models import file as model_file
    from engine.runtimes.device import Device

    teacher = Segmenter(model_file.load(model_file.named(given.model)), Device(given.device), flips=given.flips)
    write_relabelled(teacher, given.classes, given.data, given.out, progress)
    progress.note(f"Wrote {given.out}. Its train labels are partly model-labelled, and its others are unchanged.")


if __name__ == "__main__":
    cli.run(job)
