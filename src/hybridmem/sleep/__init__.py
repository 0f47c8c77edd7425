"""Traces in, a LoRA out. Nothing here touches a memory's files.

How a token's surprise reaches the next session:

1. A session's fast weights are thrown away when it ends, and its words are stored. A sleep cuts them into `stretches`,
   and has the engine read each as a session of its own, with no memory. That leaves a `Trace`: the delta of the fast
   weights, and each token's surprise.
2. A token counts twice. The inner step writes it into the delta by its gradient. And its surprise adds to its session's
   worth (`surprise`), by which `selection` gives the whole delta a weight from 0 to 1.
3. `consolidation.consolidate` is the algorithm. It merges the weighted deltas into one LoRA (`promotion`), may `replay`
   the most surprising passages, and refuses a result that does harm (`audit`).
4. The caller stores that LoRA, and every later session reads with `model.with_lora(lora)` and new fast weights.

`gates` choose among sentences, not sessions: they decide which are also learned word for word, outside this LoRA.
"""
