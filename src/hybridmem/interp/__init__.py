"""What a sleep changed inside the model. One file for each method, none of which reads a memory."""
