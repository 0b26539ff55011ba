"""What every figure shares: colours, fonts, and curves with their bands."""
