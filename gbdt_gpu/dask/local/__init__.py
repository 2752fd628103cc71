"""A Dask cluster for one fit on several GPUs of this machine.

The user's process starts one process for the scheduler and its client, and one worker for each GPU.
It is no part of the cluster itself, so Dask's settings and default client stay as they are.

In the user's process:

fitting.py    Hands the fit over, runs its callbacks, and keeps its checkpoint.
processes.py  Starts the others, hears from them, and ends them.

In the others:

serving.py    What they run.
parent.py     Their line to the user's process.
sockets.py    Dask's connections among them, which no other user can open.

In both:

tables.py     The rows, in files that all of them map.
"""
