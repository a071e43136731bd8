"""The numbers of nodes, which are used again once their sequence has closed."""

import numpy as np

from streamclust.columns.ragged import with_room
from streamclust.kernels import Int32s


class NodePool:
    """Hands out spare numbers before it makes new ones, so that memory follows what is open."""

    def __init__(self) -> None:
        self.made = 0
        self._stack, self._height = np.zeros(0, np.int32), 0

    @property
    def spare(self) -> Int32s:
        return self._stack[: self._height]

    @property
    def in_use(self) -> int:
        return self.made - self._height

    def take(self, count: int) -> Int32s:
        reused = min(count, self._height)
        self._height -= reused
        new = np.arange(self.made, self.made + count - reused, dtype=np.int32)
        self.made += len(new)
        return np.append(self._stack[self._height :][:reused], new)

    def give_back(self, nodes: Int32s) -> None:
        self._stack = with_room(self._stack, self._height + len(nodes))
        self._stack[self._height :][: len(nodes)] = nodes
        self._height += len(nodes)
