"""`explore`: running a workflow on the real engine, under one schedule after another."""
