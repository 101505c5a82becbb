"""One module a command, named as it is and holding it as `command`."""
