"""The daemon: its sessions, its commands and what it keeps."""
