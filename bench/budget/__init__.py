"""What can be counted of the CUDA path without a GPU. Nothing here is a GPU result."""
