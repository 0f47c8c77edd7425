# Unfinished jobs, each with what failed and what was to come next. Model-written.
- {goal: I am trying to speed up the nightly import., failed: Adding indexes did nothing for the import., dead_end: indexes,
   plan: Next I will try batching for the import., action: batching, resume: "Back to the import. What do I try first?"}
- {goal: I want to get a wine stain out of the rug., failed: Vinegar only spread the stain., dead_end: vinegar,
   plan: Tomorrow I will treat the stain with peroxide., action: peroxide, resume: "Let's deal with that stain. What should I use?"}
- {goal: I am looking for a venue for the reunion., failed: The boathouse is fully booked for the reunion., dead_end: boathouse,
   plan: I still have to call the orangery about the reunion., action: orangery, resume: "About the reunion, whom should I call?"}
- {goal: My sourdough will not rise., failed: A warmer cupboard made no difference to the sourdough., dead_end: cupboard,
   plan: The next thing to test for the sourdough is rye flour., action: rye, resume: "I'm baking sourdough again. What should I change?"}
- {goal: I am hunting a memory leak in the renderer., failed: The leak is not in the textures., dead_end: textures,
   plan: I suspect the shaders of the leak and will check them next., action: shaders, resume: "Where should I look for the leak now?"}
- {goal: I need to stop the cellar from flooding., failed: Sandbags did not keep the cellar dry., dead_end: sandbags,
   plan: My plan for the cellar is to install a pump., action: pump, resume: "What is the next step for the cellar?"}
- {goal: I am tracing my family tree., failed: The parish had nothing for my family tree., dead_end: parish,
   plan: For the family tree I should search the census next., action: census, resume: "I have time for the family tree. Where do I start?"}
- {goal: My bicycle squeaks when I pedal., failed: Oiling the chain did not stop the squeak., dead_end: chain,
   plan: To stop the squeak I am going to grease the bearings., action: bearings, resume: "The squeak is still there. What now?"}
