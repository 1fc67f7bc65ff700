"""The tasks, by the name that a network's registry entry gives."""

from engine.tasks.landcover import LandCover
from engine.tasks.roads import Roads
from engine.tasks.task import Task

TASKS: dict[str, Task] = {each.name: each for each in (LandCover(), Roads())}
