"""What `gpuseg benchmark` measures. The scripts in the repository's benchmarks folder build on it."""
