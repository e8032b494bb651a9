"""Leaks through a package that the test installs."""

import acme.cache

from rounds import rounds

rounds(lambda: acme.cache.warm())  # @through the dependency
