"""What a sleep changed inside the model. Each method has a file, and `readout` runs them all on one question."""
