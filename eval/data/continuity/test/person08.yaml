# Model-written.
jobs:
  - resume: "hiya where were we with payments cutting out at the till"
    next: ["ethernet", "cable"]
    dead_ends: ["booster", "factory reset"]
    stale: []
    chats:
      - date: "2026-03-21T17:45:00"
        turns:
          - "i run a little wool shop and the card machine keeps losing connection, lost 3 sales today one was £80 of alpaca!!"
          - "That's painful. Is it on wifi, and what have you tried?"
          - "yes wifi. bought a booster, no better. the company talked me thru a factory reset and it went again within the hour"
          - "Is it worse at particular times?"
          - "when the cafe next door is busy. theres a socket in the base so im going to get a long ethernet cable and run it along the skirting from the back room"
          - "That avoids the interference altogether."
          - "sorry had a customer. wanted to know if we sell wool. in the WOOL SHOP"
  - resume: "the website selling things i havent got, whats my next job on that"
    next: ["SKU", "SKUs"]
    dead_ends: ["reinstalled", "sync interval"]
    stale: ["stocktake"]
    chats:
      - date: "2026-03-23T20:10:00"
        turns:
          - "online shop doesnt know when ive sold something over the counter so people order yarn thats gone and i have to ring up and grovel"
          - "Is there an app linking the till and the site?"
          - "yes and ive reinstalled it twice for nothing. my nephew put the sync interval down to 5 mins and that didnt help neither"
          - "Is every product wrong or only some?"
          - "couldnt tell you. ill do a stocktake sunday and see which are out"
          - "Look for anything the wrong ones have in common."
      - date: "2026-03-30T09:20:00"
        turns:
          - "stocktake done, my knees!! its only the hand dyed thats wrong online and guess what none of them has a SKU. so ive got to type SKUs in for all 64 colours"
          - "That would do it, as the app has nothing to match them on. Use identical codes in both places."
  - resume: "what was i doing about somewhere to hold the beginners lessons"
    next: ["Quaker", "meeting house"]
    dead_ends: ["library", "pub"]
    stale: []
    chats:
      - date: "2026-03-24T13:15:00"
        turns:
          - "want to start a learn to knit evening, 10 people, but the shop only fits 4 chairs so i need a room"
          - "Have you asked anywhere yet?"
          - "library shuts at 5 now. had a look upstairs at the pub and its so dark you couldnt see a stitch"
          - "Good light matters a lot for beginners. Any halls nearby?"
          - "one of my regulars says the quaker meeting house is £12 an hour and lovely, im going to pop round and see the warden"
          - "Ask whether you'd need your own liability insurance."
  - resume: "can we get back to the car not starting after the weekend"
    next: ["dashcam"]
    dead_ends: ["new battery", "alternator"]
    stale: []
    chats:
      - date: "2026-03-26T08:05:00"
        turns:
          - "car is flat AGAIN. happens any time i leave it two days, im sick of asking next door for a jump"
          - "Has a garage looked at it?"
          - "they sold me a new battery, £130, same thing. tested the alternator and said its fine"
          - "Then something is drawing power while it's parked. Has anything been fitted lately?"
          - "only the camera thingy our kieron put in at christmas"
          - "Unplug that dashcam and leave the car for two days to see whether it starts."
          - "ooh go on then i will"
  - resume: "my electric bill battle, where had we got to"
    next: ["ombudsman"]
    dead_ends: ["webchat", "meter photos"]
    stale: ["small claims"]
    chats:
      - date: "2026-03-20T18:30:00"
        turns:
          - "energy company has billed the shop £2,900 for one quarter, its normally 400. been trying to get it corrected since i complained in january"
          - "Is it based on an estimate?"
          - "think its next doors ovens to be honest. sent meter photos 3 times, ignored. the webchat just cuts me off"
          - "Keep a dated record of all that. What would you like to do now?"
          - "theyve already took it by direct debit so im going to do small claims, ill start it next week"
      - date: "2026-04-02T12:40:00"
        turns:
          - "not doing small claims over the electric after all, my brother in law says it takes a year"
          - "It can be slow. Has it been more than eight weeks since you complained?"
          - "eleven! he says that means i can go to the ombudsman for free so thats what im doing once easters out the way"
          - "Yes, small businesses can use it. Attach your original complaint."
