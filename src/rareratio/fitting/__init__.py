"""What every likelihood shares: starts, component search, tuning and inference."""
