"""What the host does in a program for a GPU, for the passes that keep it apart from kernels."""
