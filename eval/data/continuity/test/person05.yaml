# Model-written.
jobs:
  - resume: "Morning. Those mystery blips on the chromatograms, what am I doing next?"
    next: ["rotor seal"]
    dead_ends: ["mobile phase", "guard column"]
    stale: ["zero volume"]
    chats:
      - date: "2026-04-14T09:05:00"
        turns:
          - "HPLC 2 is giving a ghost peak at 6.8 min, even in blanks. Can't release any caffeine results till it's gone"
          - "Have you ruled out contaminated solvents?"
          - "Made all new mobile phase from unopened bottles, still there. Changed the guard column, still there"
          - "It would help to know whether it comes from the injection or from the gradient."
          - "Yeah I'll do a zero volume run once Casimir's samples are off it"
          - "If that is clean, suspect the autosampler."
      - date: "2026-04-20T13:50:00"
        turns:
          - "zero volume run was flat as a pancake so the ghost peak is the autosampler. logbook says the rotor seal was last changed in 2022 (!!) so replacing that is next, we have one in the drawer"
          - "A scored one can hold sample and cause exactly that carryover."
  - resume: "Where did I get to with the scale that won't settle"
    next: ["ioniser", "anti-static"]
    dead_ends: ["recalibrated", "granite"]
    stale: []
    chats:
      - date: "2026-04-15T11:30:00"
        turns:
          - "The 5 place analytical balance keeps drifting, creeps about 0.4mg and never locks. Takes me all morning to make up standards"
          - "Could it be vibration or a calibration fault?"
          - "Recalibrated it twice, no better. Lugged it over to the granite table and that made no odds either"
          - "Does it drift with a metal check weight too?"
          - "No actually, only with plastic boats. Micro have an ioniser, one of those anti-static bars, I'll go and beg a loan of it"
          - "That pattern strongly suggests charge on the plastic."
          - "They still have our good trolley so they owe me"
  - resume: "need to get the hand protection order sorted, what was the plan"
    next: ["sample box", "Quillon"]
    dead_ends: ["latex", "vinyl"]
    stale: []
    chats:
      - date: "2026-04-16T15:45:00"
        turns:
          - "Our usual nitrile gloves are discontinued and I've got to find a replacement, about 6 weeks stock left"
          - "What has purchasing offered?"
          - "Latex, which is a no, two of us are allergic. Then vinyl and they split as soon as you look at them"
          - "Stick with the same material, then, and check the breakthrough chart for your solvents."
          - "Mm. Going to ask the Quillon rep for a sample box in each size before I commit to 40 cases of anything"
  - resume: "Any idea what I was supposed to do next about the cat's tablets?"
    next: ["transdermal", "ear gel"]
    dead_ends: ["tuna", "pill popper", "putty"]
    stale: []
    chats:
      - date: "2026-04-13T19:40:00"
        turns:
          - "How do I get a thyroid tablet into a 14 year old cat twice a day without losing a finger"
          - "Has hiding it in food worked at all?"
          - "She eats the tuna and leaves the tablet, polished. Tried a pill popper and she now hides when I open that drawer"
          - "Some cats will take it wrapped in a soft treat."
          - "Pet shop has that chicken flavour putty, I'll get some tomorrow"
          - "Give her an empty piece first so she trusts it."
      - date: "2026-04-22T07:25:00"
        turns:
          - "Putty fooled her for exactly two days. Found four tablets behind the sofa"
          - "Ring the vet, mention the missed doses, and ask about the transdermal version. It's an ear gel, so there's nothing to swallow."
          - "oh thank god. yes will do"
  - resume: "Let's carry on with my professional registration thing"
    next: ["Okonkwo-Hale", "supporter"]
    dead_ends: ["appraisal", "line manager"]
    stale: []
    chats:
      - date: "2026-04-18T10:15:00"
        turns:
          - "I'm applying for Registered Science Technician and have been stuck on the application since Christmas"
          - "Which part is holding you up?"
          - "Was the competence bit. Pasted in my appraisal and they sent it back as too vague, but I've rewritten all that now. It's the sign off. My line manager can't, he's only known me 3 months"
          - "Is there someone senior who has known your work longer?"
          - "Dr Okonkwo-Hale, she trained me. I'll ask her to be my supporter when she's back from Ghana"
          - "Send the finished text with your request so it's easy to say yes."
          - "Good shout. Do I get letters after my name for this? Mum will want to know"
          - "Yes, RSciTech."
  - resume: "Is there anything still to do about that parking fine?"
    next: []
    dead_ends: ["helpline", "reception"]
    stale: ["bank statement"]
    chats:
      - date: "2026-04-17T18:20:00"
        turns:
          - "Got a £70 parking charge at my own workplace when I pay for a permit every month. Want it cancelled"
          - "Who have you spoken to?"
          - "Their helpline is a robot that only takes payments. Reception say it's nothing to do with them"
          - "A written appeal with proof of payment is the usual route."
          - "Ok I'll dig out a bank statement and send that in"
      - date: "2026-04-27T12:35:00"
        turns:
          - "Sent the bank statement and they've cancelled the parking charge, got it in writing. As a 'goodwill gesture', cheek of it. Anyway that's that"
          - "Good result, even without an apology."
