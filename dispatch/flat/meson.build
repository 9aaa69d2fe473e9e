# FlatQuant appends its files to library_sources.
