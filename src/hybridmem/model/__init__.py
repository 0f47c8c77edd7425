"""The Llama: its maths, its state, the inner step and loading. Everything here speaks token ids.

Read `llama`, `read`, `inner` and `rule` first. `trace` and `deltas` are what a session leaves for sleep.

Outside attention, a "key" is a token's input to a fast matrix, and an "error" the gradient at that matrix's output.
"""
