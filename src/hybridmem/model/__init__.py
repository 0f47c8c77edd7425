"""The Llama: its maths, its state, the inner step and loading. Everything here speaks token ids."""
