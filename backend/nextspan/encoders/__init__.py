"""The frozen transformer that gives each token a vector, its fast paths, and the cache."""
