"""Meta-training: learns where the suffix starts and how it learns. `docs/training.md` describes it.

`objective` is the outer loss, and the place to start. `remat` and `backends` make its gradient fit in memory, and
`parameters` is what that gradient moves. `loop` runs a job, with `engine` for the optimiser and the ranks. Text goes
through `sources`, `shards` and `data`.
"""
