# Model-written.
jobs:
  - resume: "Can we return to the cancellation model that looked too good to be true? I've lost my place."
    next: ["last_contact_date", "snapshot"]
    dead_ends: ["regularisation", "duplicate customers"]
    stale: []
    chats:
      - date: "2026-03-10T09:35:00"
        turns:
          - "My churn classifier gets 0.94 AUC offline and 0.68 in production. I need to explain the gap before the quarterly review."
          - "A gap that size is usually leakage or overfitting. Which have you looked at?"
          - "Much heavier regularisation barely moved either number. I also looked for duplicate customers across train and test, and there are none."
          - "Are any features read from tables that get overwritten in place?"
          - "Oh no. Yes. The retention team phones people AFTER they leave. I'll have to rebuild last_contact_date from the monthly snapshot tables and retrain."
          - "That would explain it. Expect the offline number to fall."
          - "Wonderful, I get to tell Ignatius that I improved the model by making it worse."
  - resume: "What's the state of play on the bank holiday predictions for the warehouse?"
    next: ["pooling", "hierarchical"]
    dead_ends: ["Prophet", "weather", "dummy variables"]
    stale: []
    chats:
      - date: "2026-03-11T14:20:00"
        turns:
          - "The demand forecast undershoots by about 30% around Easter at every depot, and ops would like that not to happen again."
          - "Moving holidays are awkward. How much history do you have?"
          - "Three years only. Tried Prophet, which was worse than our baseline, and adding weather did nothing whatsoever."
          - "With so few examples, simple explicit features often do best."
          - "Agreed. I'll add dummy variables for each day of that fortnight and backtest."
          - "Hold out the most recent year when you do."
      - date: "2026-03-18T16:45:00"
        turns:
          - "Easter forecast update: the dummy variables overfit horribly, one depot is now predicted to sell negative yoghurt."
          - "Each depot has too little data on its own. Would you be open to sharing information between them?"
          - "That's what I was thinking on the train. Partial pooling across depots, a small hierarchical model. That's my next block of free time spoken for."
          - "Start with a single shared uplift and let each depot deviate from it."
  - resume: "Where had I got to with Dad's birthday?"
    next: ["Fennimore", "boathouse"]
    dead_ends: ["golf club", "marquee"]
    stale: []
    chats:
      - date: "2026-03-08T17:55:00"
        turns:
          - "I have somehow been put in charge of finding a venue for my father's 70th. Thirty-five people, 20 June, two wheelchairs. My aunt swears by a Mrs Fennimore who hires out a boathouse, so ringing her is top of my list."
          - "Ask about step-free access straight away. Have you looked anywhere else?"
          - "The golf club is taken for a wedding. And I priced a marquee for the garden: £2,400 before chairs, so absolutely not."
          - "Understandable. Is it meant to be a surprise?"
          - "In theory. He has already asked what he should wear."
          - "Then at least the guest of honour is confirmed."
  - resume: "I'd like to sort out the puddle in the kitchen this weekend. What did we decide?"
    next: ["spray arm"]
    dead_ends: ["detergent", "filter"]
    stale: ["spirit level"]
    chats:
      - date: "2026-03-12T20:30:00"
        turns:
          - "Our dishwasher leaks from the front left corner, about a cupful per cycle."
          - "Too much foam or poor drainage can both do that."
          - "Ran it with no detergent at all and it still leaked. Cleaned the filter too (horrifying), no change."
          - "Does the machine sit straight?"
          - "No idea, nothing in this house does. I'll borrow a spirit level from next door and check."
      - date: "2026-03-15T10:10:00"
        turns:
          - "Did the spirit level check on the dishwasher, adjusted the feet. While I was down there I noticed the lower spray arm has a split along its seam, aimed right at that corner! Need to order a new one."
          - "That's a convincing culprit. The model number is usually on the edge of the door."
  - resume: "Portuguese. I've let it slide for a week, what was I going to do about it?"
    next: ["shadowing"]
    dead_ends: ["Duolingo", "evening class"]
    stale: []
    chats:
      - date: "2026-03-13T22:05:00"
        turns:
          - "I want to be able to follow dinner conversation with my in-laws in Porto by August. I read Portuguese tolerably but can't hear where the words end."
          - "What has your practice been so far?"
          - "Four hundred days of Duolingo, which is Brazilian and has been useless for this. The only evening class nearby clashes with choir."
          - "I'd try shadowing: take a two-minute clip of European speech with a transcript and speak along with it, ten minutes daily."
          - "That sounds mortifying, but all right, I'll do that."
          - "Keep the same clip for a few days before changing it."
