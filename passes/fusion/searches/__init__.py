"""The loops that `find-searches` recognizes, and what it writes in their place."""
