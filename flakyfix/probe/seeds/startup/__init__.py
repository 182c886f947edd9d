"""A folder for the PYTHONPATH of child processes. Whatever is here, they can import."""
