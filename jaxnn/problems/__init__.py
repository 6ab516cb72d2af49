"""What is minimised, and its inner products."""
