"""How vectors are cleaned. Sizes are on the ground, whatever the coordinate system."""

import argparse
from dataclasses import dataclass, field, fields


@dataclass(frozen=True)
class VectorSettings:
    min_area: float = field(default=20.0, metadata={"help": "smallest polygon, in square metres"})
    min_spur: float = field(default=10.0, metadata={"help": "shortest dead-end road, in metres"})
    min_length: float = field(default=30.0, metadata={"help": "shortest road that joins no other, in metres"})
    max_gap: float = field(default=60.0, metadata={"help": "longest gap in a road to bridge, in metres"})

    @staticmethod
    def add_to(parser: argparse.ArgumentParser) -> None:
        for each in fields(VectorSettings):
            parser.add_argument(
                f"--{each.name.replace('_', '-')}", type=size, default=each.default, metavar="SIZE",
                help=f"{each.metadata['help']} (%(default)g)",
            )  # fmt: skip

    @staticmethod
    def from_arguments(arguments: argparse.Namespace) -> "VectorSettings":
        return VectorSettings(**{each.name: getattr(arguments, each.name) for each in fields(VectorSettings)})


def size(text: str) -> float:
    if not 0 <= float(text) <= 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to a million")
    return float(text)
