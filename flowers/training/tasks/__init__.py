"""A task holds all that depends on how many labels an image has. Nothing else may assume one."""

import numpy as np

from flowers.system.storage import JsonObject
from flowers.training.tasks.multi_label import MultiLabel
from flowers.training.tasks.single_label import SingleLabel
from flowers.training.tasks.task import FEWEST_TO_CHOOSE, Calibration, Score, Task, in_words

SINGLE_LABEL: Task = SingleLabel()
MULTI_LABEL: Task = MultiLabel()

__all__ = [
    "FEWEST_TO_CHOOSE",
    "MULTI_LABEL",
    "SINGLE_LABEL",
    "Calibration",
    "Score",
    "Task",
    "in_words",
    "stored_task",
]


def stored_task(metrics: JsonObject) -> Task:
    """The task of a run, with its thresholds."""
    if metrics.get("task") != MULTI_LABEL.name:
        return SINGLE_LABEL
    return MultiLabel(np.array([metrics["thresholds"][name] for name in metrics["classes"]]))
