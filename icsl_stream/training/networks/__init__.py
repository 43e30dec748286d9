"""Trains sequence networks and small TabPFNs on synthetic tables, for `icsl train --arch`."""
