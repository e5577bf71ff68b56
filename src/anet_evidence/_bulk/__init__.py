"""`audit`: opens inputs, cuts them into batches and drives an executor. Nothing here gives a verdict.

run        the stages of an audit, in order
inputs     from what the caller gave to pieces of JSON, ledgers and single items
folders    walking a folder; trust reads the folder of trusted parties
source     an input that can be read again; spool holds what a pipe gave
scanner    finds the records of a JSON document; pieces reads them, on any core
judge      puts a batch's records through `verify_record`, on any core
store      keeps the findings, packed; records has some records judged again
others     checks what is no record; chains checks ledgers, on all cores
outcome    what the caller gets
"""
