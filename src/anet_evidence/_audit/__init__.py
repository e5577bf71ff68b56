"""Many items in one run, and the checks between them.

inputs    tells files apart and cuts JSON into pieces
records   checks one evidence record, giving a row
batches   does that for a piece, in any process
gather    reads the inputs and hands out the batches
others    checks whatever is not a record, once all key histories are known
compare   judges each row under the longest histories, and against the other rows
run       drives all of these
"""
