"""What the routines for distinct values and for membership share."""
