"""The ways to find quantiles: by sorting, by counting passes, and from a summary's ranks."""
