from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    model: str
    length: int  # Of a training sample.
    rate: float  # For the attention weights alone.
    flops: float  # Of a final run. A screening run has a third of that.
    prompts: int  # Of 32 questions each, for one figure.
    seeds: int = 3


SIZES = {
    # A final run is about 20 minutes' work for two Zen 5 cores.
    "cpu": Size("HuggingFaceTB/SmolLM-135M", length=1024, rate=4e-4, flops=3e14, prompts=3),
    # A final run is about an hour's work for an H100 at 40% of its peak.
    "gpu": Size("meta-llama/Meta-Llama-3-8B", length=8192, rate=4e-5, flops=1.3e18, prompts=6),
}
