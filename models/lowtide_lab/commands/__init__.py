"""The lab's four commands. Only the command line imports them."""
