"""Speed figures, each a ratio of two things measured in the same run. Run `python -m benchmarks`."""
