"""One of several calls that share a job."""

from dataclasses import dataclass

# Four times GitHub's largest matrix. A larger number is a slip.
MOST_SHARDS = 1024


@dataclass(frozen=True)
class Shard:
    index: int  # from 1
    count: int

    def __post_init__(self) -> None:
        if not 1 <= self.index <= self.count <= MOST_SHARDS:
            raise ValueError(f"I/N, with 1 <= I <= N <= {MOST_SHARDS}")

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


WHOLE = Shard(1, 1)
