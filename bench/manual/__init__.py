"""The parts of measure.py and publish.py, which make the manual's figures of speed."""
