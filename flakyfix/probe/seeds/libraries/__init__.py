"""One module for each library. Its `patch` is called once the library is imported."""
