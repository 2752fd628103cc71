# On top of compose.yaml: each worker gets a GPU of its own.
services:
  worker-0:
    image: gbdt-gpu:cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]
  worker-1:
    image: gbdt-gpu:cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]
