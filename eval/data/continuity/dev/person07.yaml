# Model-written.
jobs:
  - resume: "hey whats the plan again for the girls botching their changeovers"
    next: ["running order", "Imani"]
    dead_ends: ["upsweep", "shouting"]
    stale: ["slow motion"]
    chats:
      - date: "2026-04-14T20:15:00"
        turns:
          - "my u17 girls 4x100 have been DQd twice for passing outside the zone, second exchange both times. fastest squad ive ever had and we cant get the stick round!!"
          - "Is the outgoing runner leaving early, or the incoming one fading?"
          - "cant tell from where i stand. switched them to upsweep and they dropped it even more, tried me shouting GO from the side and she cant hear a thing on race day"
          - "You need a better look at it before changing more."
          - "yeah gonna film it in slow motion thursday from up in the stand"
          - "Get the check mark in the frame."
      - date: "2026-04-18T13:40:00"
        turns:
          - "got the slow motion of the relay and its so obvious, leg 2 is dying in the last 15m and never catches her. changing the running order next session, Imani takes the back straight cos shes a 200 runner"
          - "That puts your best speed endurance where it's needed. Remeasure the marks for the new pairs."
  - resume: "where'd we land with my long jumper and all the red flags"
    next: ["standing start"]
    dead_ends: ["moving his mark", "mini hurdles"]
    stale: []
    chats:
      - date: "2026-04-16T21:02:00"
        turns:
          - "got a lad Kacper who fouls 4 out of 6 in long jump, need him legal by counties"
          - "Is he over by the same amount each time?"
          - "nah 2cm then 30cm. so moving his mark back did nothing, he just fouls from further away lol"
          - "Then the variation comes early in the approach. How does he begin?"
          - "this skippy jog he copied off tiktok, diffrent every time. right thats going, hes on a standing start from next week. mini hurdles down the runway just made him stutter btw"
          - "That should make his first strides repeatable."
          - "he is going to SULK"
          - "A few measured jumps may cheer him up."
  - resume: "getting everyone to the away meet, whats still to do"
    next: ["Pennock", "29 seater"]
    dead_ends: ["train", "school minibus"]
    stale: []
    chats:
      - date: "2026-04-13T12:30:00"
        turns:
          - "need to get 24 kids and 3 adults to the league match in gateshead on 23 may, club can spend about 500"
          - "What options have you looked at?"
          - "first train gets in after the hammer starts so no. school minibus isnt insured for club use, asked"
          - "A small hired coach may fit that budget."
          - "oh the rugby lot use Pennock Travel, ill get a price off them for a 29 seater"
          - "Ask whether the driver's waiting time is included."
          - "good shout. also whats a decent packed lunch for kids competing twice, parents keep asking"
          - "Plain sandwiches, bananas and cereal bars, eaten in small amounts between events."
  - resume: "right, the funding bid for the new landing bed. catch me up"
    next: ["testimonials"]
    dead_ends: ["lottery", "raffle"]
    stale: ["treasurer"]
    chats:
      - date: "2026-04-15T10:05:00"
        turns:
          - "writing a grant application to the Holloway Trust for a high jump mat, 6 grand, ours has actual mushrooms"
          - "Is this the only source you're pursuing?"
          - "only one left. lottery said no in jan and the raffle made 140 quid"
          - "What does their form ask for?"
          - "two years accounts and a bit on impact. ill chase our treasurer for the accounts first"
          - "Good, that's the part that depends on someone else."
      - date: "2026-04-23T19:48:00"
        turns:
          - "treasurer sent the accounts, theyre attached to the Holloway form. my impact bit reads like a gas bill tho, all numbers"
          - "Collect two short testimonials from athletes' parents and build the section around them."
          - "love it, yes, doing that"
  - resume: "lil one and bedtime.. what were we gonna try"
    next: ["nap"]
    dead_ends: ["sticker chart", "blackout"]
    stale: []
    chats:
      - date: "2026-04-19T22:20:00"
        turns:
          - "not athletics for once. my 3 yr old wont go to sleep before 10 and im broken, want her down by 8"
          - "That's exhausting. Is she upset, or just wide awake?"
          - "wide awake, singing. sticker chart lasted 2 days, blackout blind no difference"
          - "How much does she sleep in the day?"
          - "hour and a half at nursery. hm and weekends when she skips it shes gone by half 7. ok im asking her key worker to cut the nap to 30 mins, theyre back after next week"
          - "That weekend pattern is a strong clue. Give it a fortnight to settle."
  - resume: "am i all square on my first aid ticket or is there more"
    next: []
    dead_ends: ["online-only"]
    stale: ["leisure centre"]
    chats:
      - date: "2026-04-12T17:10:00"
        turns:
          - "my first aid cert runs out end of month and the club wont let me coach without it"
          - "Do they specify what kind of course?"
          - "has to have a practical, i did an online-only one and they bounced it, 25 quid gone"
          - "Is anyone running an in-person day near you?"
          - "leisure centre does saturdays i think, ill book on there"
          - "Do it soon, as those fill up."
      - date: "2026-04-26T09:35:00"
        turns:
          - "did first aid at the leisure centre yesterday, passed, cert uploaded and club have signed it off. sorted for 3 yrs"
          - "Well done, and with days to spare."
