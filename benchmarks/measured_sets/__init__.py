"""One module for each published data set. Every choice uses its training data alone."""
