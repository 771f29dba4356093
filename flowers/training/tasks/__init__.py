"""A task holds all that depends on how many labels an image has. Nothing else may assume one."""

from flowers.training.tasks.single_label import SingleLabel
from flowers.training.tasks.task import Score, Task

SINGLE_LABEL: Task = SingleLabel()
TASKS = {task.name: task for task in [SINGLE_LABEL]}

__all__ = ["SINGLE_LABEL", "TASKS", "Score", "Task"]
