# Model-written.
jobs:
  - resume: "Morning! Can we go back to my leaky pastries, what was I trying next"
    next: ["probe", "26C"]
    dead_ends: ["extra fold", "stronger flour"]
    stale: ["Normandy"]
    chats:
      - date: "2026-05-04T13:20:00"
        turns:
          - "My croissants are sitting in pools of butter when they bake and coming out bready inside, three weeks now and I cant sell them like that"
          - "Did anything change about three weeks ago?"
          - "Only the weather and the dairy sent a different block. I gave them an extra fold, worse!! Went to a stronger flour and they just fought me"
          - "A softer fat can merge into the dough rather than staying in layers."
          - "Right well I'll get a case of the Normandy sheets I used to have and see"
          - "Keep everything else the same for that batch so you can tell."
      - date: "2026-05-11T12:45:00"
        turns:
          - "Normandy sheets came and the croissants STILL leaked, could cry. But Dilys says theyre already shiny coming out the prover so I'm going to stick a probe in there overnight and see if its really holding 26C like the dial says"
          - "Shiny before baking does suggest they're too warm. Put it on the top shelf, where the heat gathers."
  - resume: "what did we say about the dark loaves with the gap under the lid"
    next: ["falling number"]
    dead_ends: ["docking", "hydration"]
    stale: []
    chats:
      - date: "2026-05-06T14:02:00"
        turns:
          - "Now its the rye. Top crust lifts clean away, you could park a mouse in there, and its gummy along the bottom"
          - "That is often called a flying crust. Is this a new lot of grain?"
          - "New pallet yes and it was a wet harvest. I mean to ring the mill and get the falling number for that batch off them, only they shut at 2 so not today"
          - "Good thought. A low figure would mean too much enzyme activity, which fits both symptoms."
          - "Because I've done docking all over the tops and it made no odds, and I took the hydration down 5 and got a brick with the same hole in it"
          - "Both results suggest it isn't your handling."
          - "Well thats a comfort. Off for my nap"
  - resume: "Where had I got to with finding weekend help?"
    next: ["trial shift", "Odalys"]
    dead_ends: ["window card", "agency"]
    stale: ["college"]
    chats:
      - date: "2026-05-05T15:11:00"
        turns:
          - "I need a Saturday person for the counter, 7 till 1, I cannot keep serving with dough up my arms"
          - "Where have you advertised?"
          - "Had a window card up a month and got one lad whose mum applied for him. The agency wants 21 pound an hour so no"
          - "Are there catering students nearby?"
          - "Ooh there are, I know a tutor at the college, I'll drop her a line"
          - "Mention the early start so only the willing apply."
      - date: "2026-05-13T14:30:00"
        turns:
          - "The college sent two for the Saturday job and I saw them both, one was lovely and did the change in her head"
          - "That's promising. Have you offered it to her?"
          - "Not yet, Odalys her name is, I want her in for a paid trial shift first. Must text her a date"
  - resume: "I ought to get on with those words for my sisters do, where did we stop"
    next: ["caravan"]
    dead_ends: ["poem", "ex boyfriends"]
    stale: []
    chats:
      - date: "2026-05-07T19:25:00"
        turns:
          - "My sister Nerys is getting married in June and I'm giving a speech, 4 minutes, I'd sooner make the cake twice"
          - "Have you made a start?"
          - "I did it as a poem and read it to my husband and he went very quiet. So thats in the bin"
          - "Plain storytelling is easier to deliver anyway. Is anything off limits?"
          - "No ex boyfriends she says, which was my best material"
          - "What's a moment that shows her at her best?"
          - "When she was nine she walked two miles in the rain from our caravan to fetch help when I broke my ankle. Oh thats it isnt it. I'll write that up as the opening on my day off"
          - "That's it. It leads naturally to what her partner is getting."
  - resume: "any idea what I was meant to do next about that enormous power bill"
    next: ["serial number"]
    dead_ends: ["webchat", "tariff"]
    stale: []
    chats:
      - date: "2026-05-09T16:08:00"
        turns:
          - "Electric bill for the shop has come in at 3,900 for the quarter, its normally 1,700, and I want it put right"
          - "Has the unit price gone up, or the usage?"
          - "Usage. Its not the tariff I'm fixed till next year. Did an hour and ten on their webchat and it cut me off"
          - "Does the reading on the bill resemble the one on your meter?"
          - "Nothing like it as I remember, theres three in the one cupboard, us the launderette and the flat"
          - "They may be billing you for a neighbour's. Photograph the serial number on yours and compare it with the one printed on the bill."
          - "Will do when Mr Anwar is back with the key, he's away till Thursday"
          - "Good. Keep the bill handy until then."
