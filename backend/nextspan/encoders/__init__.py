"""The frozen transformer that gives each token a vector, its fast paths, and the cache."""

from nextspan.encoders.cache import Cache, open_cache
from nextspan.encoders.vectors import Vectors
