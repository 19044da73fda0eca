"""What the experiment scripts share, and the baselines that they time.

This file imports nothing, because the benchmarks count the imports of their subprocesses.
"""
