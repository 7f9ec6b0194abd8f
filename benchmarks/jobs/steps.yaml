command: ${python} steps.py ${framework}
params: {python: python, framework: torch}
repeats: 1
engine: process
device: cpu
