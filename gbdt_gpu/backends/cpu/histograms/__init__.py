"""Sums of gradients and hessians per bin."""
