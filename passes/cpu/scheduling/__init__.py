"""Which schedule a generic gets by default, and which others it may be given."""
