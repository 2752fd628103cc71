"""`python -m gbdt_gpu` is `gbdt-gpu`."""

from gbdt_gpu.cli import main

if __name__ == "__main__":
    main()
