"""What a fit reads and gives: tables, streams, weights and boundaries."""
