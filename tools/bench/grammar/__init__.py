"""Small projects whose truth is known, and an oracle that judges patches to them.

Each library returns a constant plus Gaussian noise with a deviation of 1/sqrt(samples),
and sleeps in place of working. So every test's failure rate has a closed form.
Nothing here imports flakyfix.
"""
