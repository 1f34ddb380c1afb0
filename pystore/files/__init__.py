"""Reads and writes Parquet, Arrow IPC, CSV and JSON Lines files."""
