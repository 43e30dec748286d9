"""Makes a stream's model of a pretrained network: TabPFN, TabICL, a sequence model or another."""
