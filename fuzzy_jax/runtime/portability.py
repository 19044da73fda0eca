"""The switch that turns off every use of JAX's internals. `runtime.internals` lists them."""

import os

# Read once, since `jit` would keep the programs that it traced under an earlier value.
IS_PORTABLE = os.environ.get("FUZZY_JAX_PORTABLE", "") not in ("", "0")
