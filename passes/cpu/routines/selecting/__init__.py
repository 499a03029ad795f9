"""What the routines `ranks` and `partition` share."""
