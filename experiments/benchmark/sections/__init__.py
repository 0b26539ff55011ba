"""Each section asks for its measurements, and lays them out beside their targets."""
