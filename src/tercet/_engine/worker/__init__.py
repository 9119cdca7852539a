"""Claiming runs, keeping a lease and firing schedules."""
