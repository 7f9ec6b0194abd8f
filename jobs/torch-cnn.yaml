# A plain PyTorch loop on generated images: the CPU, and the GPU if there is one.
name: torch-cnn
command: >-
  python torch_cnn.py --epochs ${epochs} --batch-size ${batch_size}
  --samples ${samples} --width ${width}
params: {epochs: 4, batch_size: 256, samples: 1280, width: 64}
repeats: 3
targets:
  cpu: {device: cpu}
  gpu: {device: auto}
