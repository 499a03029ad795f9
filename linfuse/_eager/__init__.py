"""The operators as functions that compile and run at once, such as `lf.one_hot`."""
