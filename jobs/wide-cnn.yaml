# A CNN with enough arithmetic to keep a GPU busy: the CPU, and the GPU if there is one.
# Run it with --quick. The whole job takes hours on a CPU.
name: wide-cnn
command: python wide_cnn.py --epochs ${epochs} --steps ${steps} --width ${width}
params: {epochs: 10, steps: 2000, width: 256}
repeats: 3
targets:
  cpu: {device: cpu}
  gpu: {device: auto}
