from runner_probe.supervisor.telemetry import Reading, timeline


def test_a_long_run_keeps_200_means_of_its_utilisation():
    percents = [0] * 2000 + [100, 50] * 1000
    times = [(at + 1) / 4 for at in range(4000)]
    points = timeline(times, [Reading(percent, None, None, None) for percent in percents])
    assert points == [(5.0 * n, 0 if n <= 100 else 75) for n in range(1, 201)]
