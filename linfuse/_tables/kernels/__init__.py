"""The compiled steps that encode a table, and the loop that runs them over strips of its rows."""
