"""Quantises a model so that each rounding error is made up for by what is still float.

runs.py takes the samples through the twin model of stage.py. moments.py sums up a layer's inputs
and gradients.py its outputs. weights.py then has sweep.py find its codes, and layers.py does those
in turn. docs/compress.md has the method.
"""

from .layers import feed_errors_back
from .moments import Moments
from .sweep import Format, sweep

__all__ = ["Format", "Moments", "feed_errors_back", "sweep"]
