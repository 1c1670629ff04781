"""A context variable for `with` blocks, which holds up when a block is inside a generator."""

from contextvars import ContextVar, Token
from typing import Generic, TypeVar

from tracefence.recorder.pools import in_each_pool_worker

T = TypeVar("T")


class Block(Generic[T]):
    token: "Token[Block[T]]"
    abandoned = False

    def __init__(self, value: T, outer: "Block[T] | None") -> None:
        self.value, self.outer = value, outer


class BlockVariable(Generic[T]):
    """A generator's block is entered in its consumer's context, and may be left in another.

    The consumer's context then still holds it, and would file its later runs under the wrong person.
    So such a block is marked, and skipped. A task that merely outlives a block keeps its value.
    """

    def __init__(self, name: str, default: T) -> None:
        self.blocks: ContextVar[Block[T]] = ContextVar(name, default=Block(default, None))  # noqa: B039
        in_each_pool_worker(lambda: self.blocks.set(Block(default, None)))

    def get(self) -> T:
        block = self.blocks.get()
        return self._innermost().value if block.abandoned else block.value

    def set(self, value: T) -> Block[T]:
        block = Block(value, self._innermost())
        block.token = self.blocks.set(block)
        return block

    def reset(self, block: Block[T]) -> None:
        if self._innermost() is not block:
            block.abandoned = True
            return
        try:
            self.blocks.reset(block.token)
        except ValueError:  # it was entered in another context
            block.abandoned = True

    def _innermost(self) -> Block[T]:
        block = self.blocks.get()
        while block.abandoned and block.outer:
            block = block.outer
        return block
