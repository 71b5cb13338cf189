"""Fitting the weights of `objects` to labelled images."""
