"""LongBench v1 (Bai et al., 2023), following THUDM/LongBench at commit 2e00731."""
