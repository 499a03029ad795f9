"""What one `linalg.generic` cannot say: slices, scans, runs, scatters and the merge sort."""
