"""Generated sample recordings and simulations."""
