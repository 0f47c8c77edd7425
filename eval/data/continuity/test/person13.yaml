# Model-written.
jobs:
  - resume: "Good morning. Would you remind me how far we had got with tracing my mother's father?"
    next: ["workhouse"]
    dead_ends: ["census", "parish register"]
    stale: ["marriage certificate"]
    chats:
      - date: "2026-01-12T10:15:00"
        turns:
          - "Good morning. I am trying to establish where my maternal grandfather, Albert Thrupp, was born. It would have been about 1893. He never spoke of it."
          - "Good morning. Which records have you searched so far?"
          - "The 1901 census, under every spelling I can think of, and he is not in it. I also spent a cold afternoon with the parish register at Little Marsden to no purpose."
          - "A later document might name his father. Do you know when he wed?"
          - "1919. I shall send off for the marriage certificate, then. Thank you."
          - "It should give his father's name and occupation."
      - date: "2026-01-27T11:00:00"
        turns:
          - "Albert's marriage certificate has come and there is only a line where the father should be. Rather sad. My next port of call is the workhouse admission books at the county archive, which opens on Wednesdays."
          - "That is a sensible lead. Look for his mother under the same surname too."
  - resume: "I should like to get back to the little book for the grandchildren. What was to be done next?"
    next: ["shoebox", "photographs"]
    dead_ends: ["dictating", "date order"]
    stale: []
    chats:
      - date: "2026-01-14T14:30:00"
        turns:
          - "I have promised the grandchildren a short memoir of my years on the ferries and have produced one page since October."
          - "What has been getting in the way?"
          - "I tried telling it in date order and bored myself by 1961.Then my daughter had me dictating into the telephone, which turned bosun into bison throughout. I shall do neither again."
          - "Is there anything that brings those years back easily?"
          - "There is a shoebox of photographs on top of the wardrobe. I believe I shall pick out ten and write a page about each."
          - "Begin with whichever one makes you want to talk."
  - resume: "The machine in the study is still sulking. Where were we?"
    next: ["USB"]
    dead_ends: ["router", "reinstalled"]
    stale: []
    chats:
      - date: "2026-01-16T09:40:00"
        turns:
          - "My printer will not print. The computer says \"Printer offline - 7 documents waiting\" although it is eighteen inches away with its light on."
          - "It may have lost its wireless connection. What have you tried?"
          - "I turned the router off and on, twice. No good. My neighbour's boy reinstalled everything on Sunday and it was offline again before he had his coat on."
          - "As it is so close, it need not be wireless at all."
          - "I had not realised one still could. I will buy a USB cable when I am in town on market day and plug the wretched thing in."
          - "Ask for the sort with one square end."
          - "SQUARE END. Noted. I beg your pardon, I leant on the capitals."
          - "No offence taken."
  - resume: "What had I settled on regarding cover for our Madeira holiday?"
    next: ["broker"]
    dead_ends: ["comparison site", "bank"]
    stale: []
    chats:
      - date: "2026-01-20T16:20:00"
        turns:
          - "Maureen and I go to Madeira in April and I must find travel insurance. I am 79 and had a stent fitted last year, which seems to alarm people."
          - "It narrows the field but shouldn't prevent it. Where have you asked?"
          - "The policy that comes with the bank stops at 75, so that is useless, and I now mean to telephone a specialist medical broker whose number I was given at the heart clinic."
          - "Have your list of medicines and the date of the procedure beside you."
          - "I will. I did try a comparison site, by the way. The only offer was dearer than the holiday."
          - "Those often handle recent treatment badly."
  - resume: "Please tell me where matters stand with the drip over my seedlings."
    next: ["flashing tape"]
    dead_ends: ["silicone"]
    stale: ["gutter"]
    chats:
      - date: "2026-01-22T13:10:00"
        turns:
          - "Rain is getting into my lean-to greenhouse and falls precisely on the sweet peas. I should like to stop it before spring."
          - "Can you see where it enters?"
          - "Somewhere high up. I went round every pane with silicone in November and it made not the slightest difference."
          - "Could water be spilling on to it from above?"
          - "Possibly. The window cleaner comes on Monday and I shall have him clear the house gutter. I am forbidden ladders."
          - "A wise rule. Have a look after the next downpour."
      - date: "2026-02-02T15:45:00"
        turns:
          - "The gutter has been cleared and the greenhouse drips as before. However I have now watched it, and the water creeps in where the roof meets the wall."
          - "Then that joint needs covering."
          - "Quite. My son-in-law is to lay flashing tape along it on the first dry weekend. He does not know this yet."
  - resume: "Was there anything further on the old timepiece in the hall?"
    next: []
    dead_ends: ["levelling"]
    stale: ["Mr Quennell"]
    chats:
      - date: "2026-01-13T17:00:00"
        turns:
          - "I would like to get my aunt's wall clock going. It ticks for five minutes and then thinks better of it."
          - "Pendulum clocks often stop if they hang crooked. Is the tick even?"
          - "I spent yesterday levelling it and it stops just the same."
          - "Then it probably needs professional cleaning."
          - "There is a Mr Quennell in the arcade who does them. I shall take it to him for an estimate."
          - "Remove the pendulum before you move it."
      - date: "2026-01-24T12:25:00"
        turns:
          - "Mr Quennell wanted four hundred pounds for the clock. I have given up the whole idea and it may hang there and look handsome. Maureen never liked the chime."
          - "A perfectly good retirement for it."
