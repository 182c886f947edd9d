"""What `flakyfix check` looks for in a change: numbers.py pairs old and new numbers, findings.py judges them."""
