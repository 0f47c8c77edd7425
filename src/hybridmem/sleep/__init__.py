"""Traces in, a LoRA out. Nothing here touches a memory's files.

How a token's surprise reaches the next session:

1. A session's fast weights are thrown away when it ends, and its words are stored. A sleep cuts them into `stretches`,
   and has the engine read each as a session of its own, with no memory. That leaves a `Trace`: the delta of the fast
   weights, and each token's surprise.
2. A token counts twice. The inner step writes it into the delta by its gradient. And its surprise adds to its session's
   worth (`surprise`), by which `selection` admits and orders the sessions. One that repeats another weighs less.
3. `consolidation.consolidate` is the algorithm. It merges the weighted deltas into one LoRA (`promotion`), may `replay`
   the most surprising passages, and refuses a result that does harm (`audit`).
4. `agent.sleeping`, which calls steps 1 and 3, stores that LoRA as the memory's next version. Every later session reads
   with `model.with_lora(lora)` and new fast weights.

`gates` choose among sentences, not sessions: they decide which `distill` also learns word for word, outside this LoRA.
"""
