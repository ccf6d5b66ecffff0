"""Translates PyTorch's graphs of ATen ops into Kernary's graph language.

`translate` takes one node at a time to its rule in `views` or `rules`, or to PyTorch's own
decomposition. The rules add calls to a `body`, which `text` prints. `export` translates a whole
program, and `partition` the parts of a graph that Kernary can run.
"""
