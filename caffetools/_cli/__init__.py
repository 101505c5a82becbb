"""The command line: parse, call a job, print. Nothing else prints or exits."""
