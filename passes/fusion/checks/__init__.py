"""What `insert-checks` checks of each kind of operation."""
