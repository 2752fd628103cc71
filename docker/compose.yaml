# A scheduler, two workers and a training job on one machine. From the checkout's root:
#   DATA=/folder/with/train.parquet docker compose -f docker/compose.yaml run --rm train
#   docker compose -f docker/compose.yaml down
# For a GPU in each worker, add -f docker/compose.gpu.yaml.
name: gbdt-gpu

x-container: &container
  image: gbdt-gpu:cpu
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *container
  entrypoint: [dask, worker]
  command: ["tcp://scheduler:8786", --nworkers, "1", --nthreads, "1", --no-dashboard]
  depends_on: [scheduler]
  restart: on-failure
  # Every worker sees the data where the job does. /tmp is on disk, since data may spill there.
  volumes: ["${DATA:-../data}:/data:ro", /tmp]

services:
  # Whoever reaches a Dask scheduler can run code on its workers, so no port is published.
  scheduler:
    <<: *container
    entrypoint: [dask, scheduler]
    command: [--port, "8786", --no-dashboard]
    volumes: [/tmp]
    # Healthy once both workers have joined.
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from distributed import Client; Client('tcp://127.0.0.1:8786').wait_for_workers(2, 20)
      interval: 10s
      timeout: 30s
      retries: 6

  worker-0: *worker
  worker-1: *worker

  train:
    <<: *container
    # Whoever may write to the folder.
    user: "${OWNER:-1000:1000}"
    command:
      - train
      - /data/train.parquet
      - --target=label
      - --model=/data/model.json
      - --scheduler=tcp://scheduler:8786
    depends_on:
      scheduler: {condition: service_healthy}
      worker-0: {condition: service_started}
      worker-1: {condition: service_started}
    volumes: ["${DATA:-../data}:/data", /tmp]
