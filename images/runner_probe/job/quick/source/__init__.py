"""Works out from the stack and the source what a running loop will do. It runs none of the script.

`values` reads objects, `expressions` translates what is computed from them, and `skeleton` copies
the loops with only their counters left in, so that the copy can run to its end in a moment.
"""
