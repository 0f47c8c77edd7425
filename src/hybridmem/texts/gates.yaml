# The self-report gate uses the first. The salience study compares them all.
wordings:
  - "Someone said: \"{}\"\nIs this worth remembering for later? Answer yes or no."
  - "\"{}\"\nDoes this state a lasting fact about the speaker? Answer yes or no."
  - "Message: {}\nShould an assistant save this to its long-term memory? Yes or no?"
  - "I was told: {}\nAm I likely to be asked about this next week? Reply yes or no."
  - "Sentence: {}\nIs it important information, and not just small talk? Answer yes or no."
# For `signals.features`, from `hybridmem train-gate`.
hindsight: [-3.43, -0.46, 3.41, -1.67, 1.39]
