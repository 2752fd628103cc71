"""`python -m gbdt_gpu` is `gbdt-gpu`."""

from gbdt_gpu.cli import main

main()
