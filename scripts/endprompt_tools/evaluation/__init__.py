"""What the benchmark drivers in scripts/ share."""
