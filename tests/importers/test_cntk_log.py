import pytest

from tests.importers.reading import imported, refusal

BRAINSCRIPT = "Finished Epoch[ 1 of 2]: [Training] ce = 0.25 * 500; totalSamplesSeen = 500; "


@pytest.mark.parametrize(
    "line",
    [
        BRAINSCRIPT + "epochTime=7.125s",
        "12/21/2016 03:25:24: " + BRAINSCRIPT + "epochTime=7.125s",
        "Finished Epoch[1 of 10]: [Training] loss = 0.25 * 180, metric = 31.43% * 180 "
        "7.125s (1774.0 samples/s);",
        "Finished Epoch[936 of 300]: loss = 0.25 * 180 7.125s ( 74.0 samples/s);",
        "Finished Epoch [1]: [Training] loss = 0.25 * 180 7.125s (74.0 samples per second)",
    ],
)
def test_each_form_gives_seconds_and_loss(line):
    (epoch,) = imported(line).epochs
    assert (epoch.seconds, epoch.loss, epoch.resolution_seconds) == (7.125, 0.25, 0.001)


def test_minibatches_and_validation_are_not_epochs():
    text = (
        " Epoch[ 1 of 2]-Minibatch[ 1- 1]: ce = 0.49 * 128; time = 0.8694s; samplesPerSecond = 1\n"
        f"{BRAINSCRIPT}epochTime=3s\n"
        "Finished Epoch[ 1 of 2]: [Validate] ce = 0.3 * 100\n"
        f"{BRAINSCRIPT}epochTime=4s\n"
    )
    result = imported(text)
    assert result.seconds == [3, 4]
    assert result.each("fit") == [0, 1]


def test_an_epoch_without_a_time_is_an_error():
    assert "saved:2: epoch 1 has no time" in refusal("\n" + BRAINSCRIPT)
    assert "saved:1: epoch 1 has no time" in refusal(BRAINSCRIPT + "epochTime=1")
    assert "cannot take 0 seconds" in refusal(BRAINSCRIPT + "epochTime=0s")
