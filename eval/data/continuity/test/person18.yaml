# Model-written.
jobs:
  - resume: "ok what was i doing w the stats that wouldnt run"
    next: ["random slope"]
    dead_ends: ["bobyqa", "iterations"]
    stale: ["rescale"]
    chats:
      - date: "2026-10-12T23:15:00"
        turns:
          - "my mixed model for the diss wont work in R. Warning: Model failed to converge with max|grad| = 0.0412 (tol = 0.002, component 1)"
          - "That's a common one. Have you changed any fitting settings?"
          - "switched to bobyqa bc stackoverflow said, nope. put iterations up to like a million, also nope"
          - "Are your predictors in very different units?"
          - "lol yes ones in milliseconds and ones 1 to 5. ill rescale them in the morning"
          - "That often sorts it."
      - date: "2026-10-19T16:40:00"
        turns:
          - "did the rescale and the model STILL wont converge 😭"
          - "How complex is it relative to your data?"
          - "too complex apparently, phd guy in the lab says drop the random slope for item so im doing that next time im on the lab pc"
          - "Note the change so you can report it."
  - resume: "need more ppl for my experiment still, what was the idea"
    next: ["first year lecture", "QR"]
    dead_ends: ["instagram", "vouchers"]
    stale: []
    chats:
      - date: "2026-10-13T14:05:00"
        turns:
          - "i need 60 participants for my diss study and i have 23, two of which are my flatmate"
          - "Best to count your flatmate once. How have you been recruiting?"
          - "instagram got me 4 ppl and a bot. gonna ask dr achterberg if i can have 2 mins at the start of her first year lecture w a QR on the screen"
          - "A captive audience helps. Can you offer any incentive?"
          - "wanted to do vouchers but ethics said no its not in my approval"
          - "Then stress how quick it is."
          - "its 35 mins 💀"
  - resume: "old landlord situation, wheres that at"
    next: ["dispute"]
    dead_ends: ["letting agent", "texting"]
    stale: ["inventory"]
    chats:
      - date: "2026-10-15T19:30:00"
        turns:
          - "last years landlord is keeping 280 of my deposit for a carpet that was ALREADY gross. i want it back"
          - "What contact have you had?"
          - "been texting him since august, left on read. letting agent says they only found the tenants and its nothing to do w them"
          - "Do you have evidence of its state when you moved in?"
          - "priya might still have the inventory, ill ask her"
          - "Any dated pictures would help too."
      - date: "2026-10-22T12:10:00"
        turns:
          - "priya found the inventory and it literally says carpet stained throughout!! so im opening a dispute w the deposit scheme this wkend"
          - "Strong evidence. Check their deadline today, as it may be close."
  - resume: "remind me what im doing abt the dead keys"
    next: ["repair cafe"]
    dead_ends: ["compressed air", "warranty"]
    stale: []
    chats:
      - date: "2026-10-16T10:50:00"
        turns:
          - "e and r on my laptop only work if i punch them. do u know how many words have e in"
          - "Most of the useful ones. Any spills or crumbs?"
          - "no comment. did compressed air and it changed nothing, and warranty ran out in june"
          - "Many student unions run a free repair cafe. I'd take it to the next one and have them look under those keys."
          - "omg we do have one. ok yes"
          - "Back up your dissertation first."
  - resume: "where was i with the masters thing"
    next: ["helpline", "volunteering"]
    dead_ends: ["quote", "undergrad one"]
    stale: []
    chats:
      - date: "2026-10-18T21:45:00"
        turns:
          - "have to write a personal statement for the health psych msc, 500 words, i hate talking abt myself"
          - "Have you made a start?"
          - "tried recycling my undergrad one but its all abt being netball captain so no"
          - "What have you done since that you really cared about?"
          - "the night helpline i guess. ya ok next ill do a paragraph on volunteering there"
          - "Focus on what it taught you, and keep callers out of it."
          - "also had a freud quote at the top and the careers lady physically winced so thats gone"
          - "Your own words will do better."
