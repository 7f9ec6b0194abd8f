# The benchmark sets the params to fit the machine.
command: python short_epochs.py --epochs ${epochs} --steps ${steps}
params: {epochs: 4, steps: 20}
engine: docker
device: cpu
