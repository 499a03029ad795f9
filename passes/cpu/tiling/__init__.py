"""What `tile`, `pack` and `stage` share: blocks of a generic, and the sizes of tasks."""
