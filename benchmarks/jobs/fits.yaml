command: python fits.py
repeats: 1
engine: docker
device: cpu
