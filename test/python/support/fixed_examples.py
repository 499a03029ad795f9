"""Makes the examples that Hypothesis draws depend on its seed alone."""

from hypothesis.internal.conjecture import providers


def ignore_constants_in_source():
    """Hypothesis mixes in the numbers and strings of each project file that has been imported.

    Its examples would then change with any edit, and with the tests that a worker ran before. It
    has no setting for this, so test_sampling.py checks that this patch still has its effect.
    """
    providers.is_local_module_file = lambda path: False
