"""The release. It changes whenever labels do, since jobs tell results apart by it."""

VERSION = "0.3.0"
