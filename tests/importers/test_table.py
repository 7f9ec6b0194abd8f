import pytest

from tests.importers.reading import case, imported, refusal


@pytest.mark.parametrize(
    "text",
    [
        "epoch,elapsed,loss\n0,90.5,0.5\n1,60,0.25\n",
        "EPOCH\tSeconds\tLoss\n1\t90.5\t0.5\n2\t60\t0.25",
        "epoch;Epoch time (s);loss\n1;90,5;0,5\n2;60;0,25\n",
        'epoch,time,loss\n1,"90,5","0,5"\n2,60,"0,25"\n',
        "sep=;\nepoch;duration;loss\n1;90.5;0.5\n2;60;0.25\n",
        "Training time\nRun of 2025-02-04, time in seconds\n,,\n"
        "epoch, time, loss\n\n1, 90.5, 0.5\n,,\n2, 60, 0.25\n",
        "epoch,epochTimeMs,loss\n1,90500,0.5\n2,60000,0.25\n",
        'epoch,time [ms],loss\n1,"90,500",0.5\n2,"60,000",0.25\n',
        "epoch;time_ms;loss\n1;90.500;0,5\n2;60.000;0,25\n",
        "epoch,time,loss\n1,90.5s,0.5\n2,1min,0.25\n",
        "epoch,duration,loss\n1,0:01:30.5,0.5\n2,0 days 00:01:00,0.25\n",
        "epoch,cumulative_seconds,loss\n1,90.5,0.5\n2,150.5,0.25\n",
        "epoch,step_time,val_time,total_time,epoch_time,loss\n1,1,2,9,90.5,0.5\n2,1,2,9,60,0.25\n",
        "epoch,seconds,loss\n2,60,0.25\n1,90.5,0.5\nTotal,150.5,\n",
        "epoch,seconds,loss\n0,90.5,0.5\nepoch,seconds,loss\n1,60,0.25\n",
        ",epoch,seconds,loss\n0,1.0,90.5,0.5\n1,2.0,60,0.25\n",
        "| epoch | seconds | loss |\n|---|--:|---|\n| 1 | 90.5 | 0.5 |\n| 2 | 60 | 0.25 |\n",
        "epoch  seconds  loss\n    1     90.5   0.5\n    2       60  0.25\n",
        '{"loss": [0.5, 0.25], "epoch_times": [90.5, 60], "device": "cpu"}',
        '[{"seconds": 90.5, "loss": 0.5}, {"seconds": 60, "loss": 0.25}]',
        '{"epoch": 1, "time": 90.5, "loss": 0.5}\n{"epoch": 2, "time": 60, "loss": 0.25}\n',
    ],
)
def test_the_same_table_in_any_spelling_gives_the_same_epochs(text):
    result = imported(text)
    assert result.seconds == [90.5, 60]
    assert result.each("loss") == [0.5, 0.25]
    assert result.each("resolution_seconds") == [0.1, 0.1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch,elapsed\n1,10\n2,19\n3,28\n", "'elapsed' only grows"),
        ("epoch,elapsed\n" + "".join(f"{n},{60 + n}\n" for n in range(6)), "only grows"),
        ("epoch,elapsed\n1,60.5\n2,71\n3,81.6\n4,90.1\n", "'elapsed' only grows"),
        ("Epoch;time_ms\n1;1.234\n2;987\n", "saved:2: the point in '1.234' could mark"),
        ("1.234;1.250", "the point in '1.234' could mark"),
        ("epoch,time\n1,14:05:22\n2,14:05:52\n", "only grows"),
        ("epoch,time\n1,1738706722.6\n", "saved:2: 1738706723 is too long"),
        ("epoch,time\n1,2025-02-04 14:05:22\n", "saved:2: '2025-02-04 14:05:22' is not"),
        ("epoch,time,duration,epoch_time\n1,2,3,4\n", "'duration', 'epoch_time'"),
        ("epoch,loss,timestamp\n1,0.5,9\n", "no epochs found"),
        ("epoch,ms/step,epochs/s,min\n1,5,2,3\n", "no epochs found"),
        ("epoch,seconds\n", "no row follows the header"),
        ("epoch,seconds,loss\n1,3,0.5\n2,,0.4\n", "saved:3: an epoch has no time"),
        ("epoch,seconds,loss\n1,35,0.5\n2,3", "saved:3: the last row is cut short"),
        ("seconds\n3\n#VALUE!\n4\n", "saved:3: '#VALUE!' is not"),
        ("seconds\n3\n-\n4\n", "saved:3: '-' is not"),
        ('seconds\n3\n""\n4\n', "saved:3: an epoch has no time"),
        ("epoch,seconds\n1,0\n", "cannot take 0 seconds"),
        ("epoch,seconds\n1,-4\n", "'-4' is not"),
        ("epoch,seconds\n1,nan\n", "'nan' is not"),
        ("epoch,seconds\n1,12,5\n", "the row has 3 cells"),
        ('epoch,seconds\n1,"1,250"\n', "could mark decimals or thousands"),
        ("epoch,seconds\n1,3\n1,2\n2,3\n2,2\n", "epoch 2 comes twice"),
        ("device,seconds\ncpu,9\ngpu,2\n", "'device' shows several runs"),
        (case("running-totals/resumed.csv"), "a running total that starts again"),
        ("epoch,duration\n1,10\n2,20\n3,30\n4,40\n", "'duration' only grows"),
        ("epoch,cumulative_seconds\n1,10\n5,50\n", "rows are missing"),
        (case("clock-times/midnight.csv"), "times of day"),
        ("epoch,time\n1,23:59:52\n2,00:00:04\n3,00:00:16\n", "times of day"),
        ("epoch,time\n1,00:10:05\n2,00:10:17\n3,00:10:29\n", "times of day"),
        ("epoch,time\n1,12:59:40\n2,12:59:52\n3,01:00:04\n", "times of day"),
        ("epoch,time\n1,23:50\n2,23:57\n3,00:04\n", "times of day"),
        ("epoch,epoch_time\n1,23:59:40\n2,23:59:52\n3,00:00:04\n", "times of day"),
        ("23:59:40\n23:59:52\n00:00:04\n", "times of day"),
        ("[10, 20, 30, 10, 20, 30]", "running total"),
        (case("table-of-configs/timings.md"), "the rows differ in 'Build'"),
        ("gpu,epoch_seconds\nV100,30\nA100,12\n", "the rows differ in 'gpu'"),
        ("model,epochs,time\nsmall,10,30\nlarge,20,12\n", "the rows differ in 'model'"),
        ("epochs,time\n10,300\n20,120\n", "the rows differ in 'epochs'"),
        ("accelerator,seconds\nV100,30\nA100,12\n", "the rows differ in 'accelerator'"),
        ("card,seconds\n3090,30\n4090,12\n", "the rows differ in 'card'"),
        ("amp,seconds\nFalse,30\nTrue,12\n", "the rows differ in 'amp'"),
        ("model,epoch,time\nsmall,7,30\nlarge,12,12\n", "the rows differ in 'model'"),
        ("batch_size,time\n32.0,30\n64.0,12\n", "the rows differ in 'batch_size'"),
        ("width,epoch_seconds\n64,30\n128,12\n256,9\n", "the rows differ in 'width'"),
        ("batch_size,time\n32,30\n64,12\n", "the rows differ in 'batch_size'"),
        ("GPU (memory),time\nV100 16GB,30\nA100 40GB,12\n", "differ in 'GPU (memory)'"),
        ("runtime env,seconds\ncolab,30\nkaggle,12\n", "the rows differ in 'runtime env'"),
        ("GPU,epoch,time\nT4,1,30\nT4,2,28\nL4,1,27\nL4,2,26\n", "'GPU' shows several set-ups"),
        ("model,epochs,time\na,1,30\nb,2,12\nc,3,40\n", "'model' shows several set-ups"),
        ("device,epochs,time_per_epoch\nM1,10,13.7\n", "a whole training of 10 epochs"),
        ("step,loss,time\n100,0.5,3.1\n200,0.4,3.0\n", "may be steps and not epochs"),
        ("epoch,step,time\n1,100,3.1\n1,200,3.0\n", "may be steps and not epochs"),
        ("epoch,elapsed\n1,20\n2,40\n", "'elapsed' only grows"),
        ("epoch,time\n1,300\n2,304\n3,308\n", "'time' only grows"),
        ("[2000, 2020, 2041, 2060]", "running total"),
        ("epoch,avg_epoch_time\n1,30\n2,25\n", "is an average"),
        ("epoch,cumulative_seconds\n1,9\n2,4\n", "saved:3: an epoch cannot take -5"),
    ],
)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch,time\n1,09:05:01\n2,09:05:01\n3,09:05:02\n4,09:05:03", "times of day"),
        ("09:05:01\n09:05:01\n09:05:02\n09:05:03", "times of day"),
        ("time\n14:05:33\n14:15:30\n14:25:31\n09:01:00\n09:11:02", "times of day"),
        ("lr,time\n0.1,100.1\n0.01,102.2\n0.001,96.0", "differ in 'lr'"),
        ("accuracy,dropout,train_time\n0.9,0.1,100.1\n0.8,0.2,92.2", "differ in 'dropout'"),
        ("fp16,time\n0,152.1\n1,100.2", "differ in 'fp16'"),
        ("fold,time\n1,152.1\n2,150.2\n3,149.0", "differ in 'fold'"),
        ("epoch,iter,data_time,time\n1,50,0.01,0.52\n2,50,0.01,0.41", "may time a step"),
    ],
)
def test_clocks_whole_trainings_and_steps_are_not_taken_for_epochs(text, cause):
    assert cause in refusal(text)


def test_long_epochs_and_a_falling_learning_rate_are_read():
    text = "loss,lr,time\n3,0.1,1:09:00\n2,0.01,1:02:01\n1,0.01,1:02:05\n1,0.001,1:02:09"
    assert imported(text).seconds == [4140, 3721, 3725, 3729]


def test_two_rising_times_under_a_vague_name_get_a_warning():
    assert imported("epoch,elapsed\n1,100.0\n2,110.1").warned("only grows")


def test_a_job_that_slows_down_is_read_with_a_warning():
    assert imported("epoch_seconds\n10\n19\n28\n").warned("only grows")
    result = imported("elapsed\n100\n101\n102\n")
    assert result.seconds == [100, 101, 102]
    assert result.warned("only grows")


def test_a_restart_of_the_epoch_column_is_a_new_fit():
    assert imported("epoch,seconds\n0,5\n1,4\n0,3\n1,2\n").each("fit") == [0, 0, 1, 1]


def test_a_space_in_the_header_parts_names_only_above_several_numbers():
    assert imported("epoch seconds\n1 120\n2 110\n").seconds == [120, 110]
    assert imported("epoch seconds\n120\n110\n").seconds == [120, 110]


def test_a_missing_row_is_reported():
    assert imported("epoch,seconds\n1,5\n3,4\n").warned("epoch 3 follows epoch 1")


@pytest.mark.parametrize(
    ("text", "resolution"),
    [
        ("epoch,minutes\n1,3\n2,2\n", 60),
        ("epoch,minutes\n1,3.0\n2,2.0\n", 60),
        ("epoch,minutes\n1,3.5\n2,2\n", 6),
        ("epoch,time\n1,3m\n2,2m\n", 60),
        ("epoch,time\n1,0.00031\n2,0.00022\n", 1e-5),
        ("3m\n2m\n", 60),
    ],
)
def test_the_resolution_follows_the_unit(text, resolution):
    assert imported(text).each("resolution_seconds") == pytest.approx([resolution] * 2)


def test_a_named_running_total_may_start_again():
    text = case("running-totals/resumed.csv").replace(b"elapsed", b"cumulative_seconds")
    assert imported(text).seconds == [10] * 10


def test_measures_and_a_count_of_steps_do_not_make_rows_set_ups():
    text = "step,correct,date,epoch_time\n100,71,Feb 4,9\n200,85,Feb 5,8\n300,88,Feb 5,8\n"
    assert imported(text).seconds == [9, 8, 8]


def test_a_cards_memory_and_a_stage_may_change_between_epochs():
    text = "epoch,stage,gpu,time\n1,frozen,2.1G,9\n2,frozen,2.3G,8\n1,all,4.0G,12\n"
    assert imported(text).seconds == [9, 8, 12]
