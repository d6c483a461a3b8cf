"""RULER (Hsieh et al., 2024), following NVIDIA/RULER at commit c3f5e3b."""
