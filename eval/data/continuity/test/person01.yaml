# Model-written.
jobs:
  - resume: "ok back on the customers getting billed twice thing. what was i about to do"
    next: ["unique index", "event_id"]
    dead_ends: ["redis lock", "timeout"]
    stale: ["request logging"]
    chats:
      - date: "2026-03-02T10:14:00"
        turns:
          - "our payment webhook handler creates two charges for one order maybe 1 in 400 times. support is losing it"
          - "That sounds like one delivery being processed twice. What have you tried so far?"
          - "wrapped it in a redis lock on thursday, three more dupes over the weekend"
          - "Could the provider be retrying because you answer too slowly?"
          - "thought so too, bumped the timeout to 30s, no difference. we answer in like 200ms anyway"
          - "Then it would help to know whether the two calls are really identical."
          - "yeah. gonna turn on full request logging in prod and wait for it to happen again"
          - "Good. Mask the card fields before you ship that."
      - date: "2026-03-09T15:41:00"
        turns:
          - "request logging caught a pair. same payload, two regions, 40ms apart, lol. so ill put a unique index on event_id and let postgres bounce the second one, just not today, im in interviews till 6"
          - "That holds across regions as long as they share a primary. Clear the existing duplicates or the migration will fail."
  - resume: "the missing confirmation mails, where did that get to"
    next: ["DKIM"]
    dead_ends: ["suppression list", "plain text"]
    stale: []
    chats:
      - date: "2026-03-04T13:02:00"
        turns:
          - "different fire. order receipts arent reaching anyone on outlook. gmail ppl get them fine"
          - "Does your mail provider report them as delivered?"
          - "says delivered. checked the suppression list, none of them are on it"
          - "So they are probably filtered after acceptance. Did the template or the sending domain change recently?"
          - "sent a bare plain text one to my own hotmail and it vanished too. marketing did move dns last month tho.. i need to compare the DKIM record against what the provider expects, once odalys gives me access"
          - "A DNS move is a very plausible time for that to break."
          - "she's off til who knows when. love a bus factor of one"
  - resume: "bike noise. remind me what's left to try"
    next: ["chainring bolts", "chainring"]
    dead_ends: ["pedals", "seatpost"]
    stale: []
    chats:
      - date: "2026-03-03T19:25:00"
        turns:
          - "commuter bike creaks once per revolution when i go uphill and its making me insane"
          - "Does it still happen when you stand up?"
          - "yep, so its not the seatpost. also swapped in the pedals off my brothers bike, same creak"
          - "Before anything expensive, take out the chainring bolts, grease them and tighten them evenly."
          - "fine ok. saturday"
          - "A 5 mm hex key is usually all you need."
  - resume: "where are we with getting my money back from the old flat"
    next: ["adjudication", "dispute form"]
    dead_ends: ["voicemail", "branch"]
    stale: ["recorded letter"]
    chats:
      - date: "2026-03-05T21:08:00"
        turns:
          - "moved out 7 weeks ago and the letting agent still has my 1350 deposit"
          - "Have they given any reason?"
          - "they dont talk to me at all. five calls, voicemail every time. walked to the branch at lunch and its a vape shop now??"
          - "You'll want something in writing that proves you asked."
          - "right ill send a recorded letter to their registered office, 7 days to pay"
          - "Keep the posting receipt along with your check-out photos."
      - date: "2026-03-17T08:50:00"
        turns:
          - "sent the recorded letter, agent finally woke up and wants to keep 600 of the deposit for 'garden'. it was a third floor flat"
          - "You don't have to accept that. Is the money held in a protection scheme?"
          - "it is. not haggling, going to their free adjudication, will fill in the dispute form when im less angry"
  - resume: "wanna get that conference pitch moving again, whats next on it"
    next: ["outage story", "outage"]
    dead_ends: ["live demo", "ten tips"]
    stale: []
    chats:
      - date: "2026-03-07T11:30:00"
        turns:
          - "trying to write a talk proposal on job queues for a meetup conf, 300 words, closes in april"
          - "What angle do you have at the moment?"
          - "had it as ten tips and bexley said it reads like a linkedin post. shes right, binned"
          - "Is there something you could show or tell that only you have?"
          - "live demo is out, organisers say no venue wifi. think ill redraft it opening with our black friday outage story"
          - "That gives reviewers a reason to care in the first line."
          - "cool. unrelated is it queueing or queuing"
          - "Both are accepted; queueing is the usual one in technical writing."
  - resume: "did i have anything left to do on the keyboard"
    next: []
    dead_ends: ["compressed air", "firmware"]
    stale: ["resolder"]
    chats:
      - date: "2026-03-06T22:12:00"
        turns:
          - "my mech keyboard keeps doubling the letter e. likee this"
          - "That's switch chatter. Have you cleaned it?"
          - "half a can of compressed air, nothing. flashed new firmware too, still theere"
          - "Then the switch or its joint is probably bad."
          - "ill borrow an iron from work and resolder it"
      - date: "2026-03-14T16:05:00"
        turns:
          - "never had to resolder the keyboard btw, turns out it was in warranty and they shipped a whole new one. types perfectly. done"
          - "Nice, that's the easy way out."
