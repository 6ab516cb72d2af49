"""Input checks, limits, sums over points, status and progress."""
