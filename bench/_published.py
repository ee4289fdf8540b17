"""Four published ways to choose a memory request, for `scripts/bench sizing` to compare with."""

from __future__ import annotations

import math
from bisect import insort
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

STEP_MB = 128


@dataclass(frozen=True)
class Task:
    number: int
    kind: str
    input_bytes: float
    asked: float
    peak: float  # no rule looks at this or the runtime before `learn`
    runtime_s: float
    cpus: int
    parents: tuple[int, ...]


def whole_steps(mb: float) -> int:
    return STEP_MB * max(math.ceil(mb / STEP_MB), 1)


class AsAsked:
    """Doubled after each failure. An instance serves one kind."""

    def first(self, task: Task) -> float:
        return task.asked

    def after(self, task: Task, failed_at: float) -> float:
        return 2 * failed_at

    def learn(self, task: Task) -> None:
        pass


class Percentile(AsAsked):
    def __init__(self) -> None:
        self.peaks: list[float] = []

    def first(self, task: Task) -> float:
        rank = math.ceil(0.95 * len(self.peaks))
        return task.asked if len(self.peaks) < 2 else self.peaks[rank - 1]

    def learn(self, task: Task) -> None:
        insort(self.peaks, task.peak)


class Tovar(AsAsked):
    """The least expected waste, where a task that fails runs again with the largest peak."""

    def __init__(self) -> None:
        self.seconds_at: Counter[int] = Counter()
        self.count = 0

    def first(self, task: Task) -> float:
        if self.count < 2:
            return task.asked
        largest, costs = max(self.seconds_at), {}
        total = beyond = sum(self.seconds_at.values())
        for request in sorted(self.seconds_at):
            beyond -= self.seconds_at[request]
            costs[request] = request * total + largest * beyond
        return min(costs, key=costs.__getitem__)

    def after(self, task: Task, failed_at: float) -> float:
        largest = max(self.seconds_at, default=0)
        return largest if largest > failed_at else 2 * failed_at

    def learn(self, task: Task) -> None:
        self.seconds_at[whole_steps(task.peak)] += task.runtime_s
        self.count += 1


class Line:
    """Weighted least squares, a point at a time."""

    def __init__(self) -> None:
        self.weight = self.x = self.y = self.xx = self.xy = self.yy = 0.0

    @classmethod
    def through(cls, tasks: Sequence[Task], weight_of=lambda task: 1) -> Line:
        line = cls()
        for task in tasks:
            line.add(task, weight_of(task))
        return line

    def add(self, task: Task, weight: float = 1) -> None:
        off_x, off_y = task.input_bytes - self.x, task.peak - self.y
        kept = weight * self.weight / (self.weight + weight)
        self.weight += weight
        self.x += off_x * weight / self.weight
        self.y += off_y * weight / self.weight
        self.xx += kept * off_x**2
        self.xy += kept * off_x * off_y
        self.yy += kept * off_y**2

    @property
    def slope(self) -> float:
        return self.xy / self.xx if self.xx > 1e-9 else 0

    @property
    def correlation(self) -> float:
        return self.xy / math.sqrt(self.xx * self.yy) if self.xx > 1e-9 < self.yy else 0

    def at(self, task: Task) -> float:
        return self.y + self.slope * (task.input_bytes - self.x)


class Witt(AsAsked):
    """A line through the input's size, and one standard deviation of its errors."""

    def __init__(self) -> None:
        self.line = Line()

    def first(self, task: Task) -> float:
        line = self.line
        if line.weight < 2:
            return task.asked
        errors = max(line.yy - line.slope * line.xy, 0)
        request = line.at(task) + math.sqrt(errors / (line.weight - 1))
        return request if request > 0 else line.y

    def learn(self, task: Task) -> None:
        self.line.add(task)


class Ponder(AsAsked):
    """A line that leans to too much, kept within what was seen, and an offset from near tasks."""

    def __init__(self) -> None:
        self.tasks: deque[Task] = deque(maxlen=128)
        self.least, self.most, self.largest_input = math.inf, 0.0, 0.0

    def first(self, task: Task) -> float:
        request = self._predict(task)
        return request if self.most > task.asked else min(request, task.asked)

    def after(self, task: Task, failed_at: float) -> float:
        return task.asked if failed_at < task.asked else 2 * failed_at

    def learn(self, task: Task) -> None:
        self.tasks.append(task)
        self.least, self.most = min(self.least, task.peak), max(self.most, task.peak)
        self.largest_input = max(self.largest_input, task.input_bytes)

    def _predict(self, task: Task) -> float:
        is_within = task.input_bytes < self.largest_input
        if len(self.tasks) < 5:
            return self.most + STEP_MB if is_within else task.asked
        line = Line.through(self.tasks if self.largest_input else ())
        if line.correlation <= 0.3:
            return self.most + STEP_MB
        for _ in range(4):
            line = Line.through(self.tasks, lambda t, old=line: 1 if t.peak > old.at(t) else 1 / 50)
        request = max(line.at(task), self.least)
        # A task within the inputs seen gets no more than the largest peak, and one beyond no less.
        request = min(request, self.most) if is_within else max(request, self.most)
        return request + max(STEP_MB, 2 * self._deviation(line, task))

    def _deviation(self, line: Line, task: Task) -> float:
        distances = [abs(other.input_bytes - task.input_bytes) for other in self.tasks]
        farthest, floor = max(distances) or 1, max(1 - len(distances) / 10, 0) / 100 + 1e-9
        weights = [1 - distance / farthest + floor for distance in distances]
        errors = [other.peak - line.at(other) for other in self.tasks]
        total = sum(weights)
        mean = sum(w * error for w, error in zip(weights, errors)) / total
        squares = sum(w * (error - mean) ** 2 for w, error in zip(weights, errors))
        return math.sqrt(squares / max(total - sum(w**2 for w in weights) / total, 1e-9))


PUBLISHED = {"95th percentile": Percentile, "Tovar": Tovar, "Witt": Witt, "Ponder": Ponder}
