"""The handles through which users start, find and talk to runs."""
