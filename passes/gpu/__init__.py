"""The passes that take fused linalg to PTX and a launch plan."""
