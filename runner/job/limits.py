"""A job past one of these limits is refused. docs/job-file.md links here.

Each is a judgement: far above real use, and low enough that a mistake cannot fill the memory.
"""

MAX_JOB_FILE_BYTES = 256 * 1024
MAX_REQUIREMENTS_FILE_BYTES = 4 * 1024 * 1024
MAX_NESTING = 32  # lists and mappings, params that refer to params, and `-r` files
MAX_VALUES = 20_000  # in the job file, counting each use of an alias in full
MAX_VALUE_CHARACTERS = 100_000  # one filled-in value; Linux takes no argument of 128 KiB or more
MAX_PLAN_CHARACTERS = 20_000_000  # all filled-in values, over every case and target
MAX_RUNS = 10_000
MAX_DATA_NAMES = 500
MAX_NAME_CHARACTERS = 100
MAX_CLOUD_HOURS = 720
