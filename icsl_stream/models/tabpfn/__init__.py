"""TabPFN as a network."""
