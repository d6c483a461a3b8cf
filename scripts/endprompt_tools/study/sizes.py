"""How large a study is."""

from dataclasses import dataclass

STRETCH = 8


@dataclass(frozen=True)
class Size:
    device: str
    width: int
    blocks: int
    heads: int
    vocabulary: int
    theta: float
    window: int
    batch: int  # In samples of one window.
    pretraining_steps: int
    pretraining_rate: float
    extension_steps: int
    extension_rate: float
    questions: int  # For each task and length.
    texts: int  # For each loss.
    seeds: int = 3

    @property
    def target(self) -> int:
        return STRETCH * self.window

    @property
    def lengths(self) -> tuple[int, int, int]:
        return self.window, self.target // 2, self.target


SIZES = {
    "smoke": Size("cpu", 32, 1, 2, 512, 500, 128, 8, 8, 3e-3, 4, 1e-3, 2, 2, seeds=2),
    "cpu": Size("cpu", 128, 3, 4, 1024, 500, 128, 32, 7000, 3e-3, 300, 3e-4, 200, 96),
    "gpu": Size("cuda", 512, 8, 8, 4096, 2000, 512, 64, 10000, 1e-3, 1000, 1e-4, 500, 256),
}
