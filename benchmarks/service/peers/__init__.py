"""The same job written in other stream processors, to compare the worker with."""
