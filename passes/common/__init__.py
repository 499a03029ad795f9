"""The passes that run after fusion for both the CPU and the GPU."""
