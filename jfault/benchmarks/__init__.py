"""Named transfer tasks, and the comparison of methods on them that `jfault.benchmark` makes."""

from jfault.benchmarks.catalogue import names, task
from jfault.benchmarks.comparison import Comparison
from jfault.benchmarks.tasks import Task

__all__ = ["Comparison", "Task", "names", "task"]
