"""Sending to a run from outside it: messages, RPC requests and their ids."""
