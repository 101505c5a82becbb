"""One module a job: options in, a result out. Warnings go to `logging`."""
