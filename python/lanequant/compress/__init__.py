"""Makes an accurate 4-bit model from a float one: `python -m lanequant.compress --help`."""
