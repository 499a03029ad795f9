"""The error of a target that cannot run."""


class DeviceError(RuntimeError):
    """A GPU is missing, or has failed."""
