# The matrix products append their files to library_sources.
