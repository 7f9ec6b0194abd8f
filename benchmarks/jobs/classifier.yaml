# The benchmark sets the params to fit the machine. The targets are alike, so each takes an hour.
command: ${python} classifier.py ${framework} --epochs ${epochs} --steps ${steps} --sleep ${sleep}
params: {python: python, framework: torch, epochs: 3, steps: 20, sleep: 0}
engine: process
device: cpu
targets: {first: {}, second: {}}
