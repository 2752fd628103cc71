"""`python -m gbdt_gpu` is `gbdt-gpu`."""

from gbdt_gpu_launcher import main

if __name__ == "__main__":
    main()
