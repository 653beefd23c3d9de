"""One module a command, named after it.

A module has `command`, a function or a `typer.Typer`, and `PANEL`, its group in the help. It may
set `FAILURE`, the exit code for a job that could not run. It imports heavy packages inside its
function, since `--help` loads every module.
"""
