# Encodes on an NVIDIA GPU: docker compose -f docker-compose.yml -f docker/gpu.yml up --build
x-gpu: &gpu
  build:
    args:
      TORCH_INDEX: ""
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: all
            capabilities: [gpu]

services:
  worker: *gpu
  worker-only: *gpu
