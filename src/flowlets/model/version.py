"""The package's version. Caches are keyed by it, so that what another release computed is not trusted."""

VERSION = "0.2.1"
