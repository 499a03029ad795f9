"""The parts of a module that runs without linfuse: its runtime, its checks and its entries."""
