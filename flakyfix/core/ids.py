"""The parts of a test's id, which is `path::Class::function[parameters]`."""


def path_of(test_id: str) -> str:
    return test_id.partition("::")[0]


def function_of(test_id: str) -> str:
    """The id without its parameters. A path may hold brackets too."""
    path, separator, name = test_id.partition("::")
    return path + separator + name.partition("[")[0]
