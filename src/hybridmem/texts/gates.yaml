# The self-report gate uses the first. The salience study compares them all.
wordings:
  - "Someone said: \"{}\"\nIs this worth remembering for later? Answer yes or no."
  - "\"{}\"\nDoes this state a lasting fact about the speaker? Answer yes or no."
  - "Message: {}\nShould an assistant save this to its long-term memory? Yes or no?"
  - "I was told: {}\nAm I likely to be asked about this next week? Reply yes or no."
  - "Sentence: {}\nIs it important information, and not just small talk? Answer yes or no."
hedges: maybe perhaps probably guess suppose might wonder wondering possibly seems
# Utility, confidence, novelty, recency and content type. These are equal, and not A-MAC's own fitted weights.
amac: [0.2, 0.2, 0.2, 0.2, 0.2]
# For `signals.features`, from `python -m hybridmem.eval.hindsight`.
hindsight: [-3.96, -0.69, 2.83, -2.43, -0.03, 0.66, 5.07]
