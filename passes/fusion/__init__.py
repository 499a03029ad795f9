"""The passes of the stage "fused", which work on tensors and know no target."""
