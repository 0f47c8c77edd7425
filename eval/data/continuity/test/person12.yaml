# Model-written.
jobs:
  - resume: "that money the trust owes me, whats my next move"
    next: ["union rep", "Bernadette"]
    dead_ends: ["helpline"]
    stale: ["timesheets"]
    chats:
      - date: "2026-04-06T08:35:00"
        turns:
          - "just off nights so bear with. march payslip is missing my unsocial hours, 6 shifts, about 310 quid and i want it back"
          - "That's a lot to be short. Have you raised it with anyone?"
          - "rang the payroll helpline 3 times, 40 mins of flute music then it cuts you off. never again"
          - "Something in writing may work better. Do you have a record of the shifts?"
          - "ya ill get the ward manager to sign my timesheets and send them in"
          - "Keep copies and note the date you send them."
      - date: "2026-04-15T21:10:00"
        turns:
          - "sent the signed timesheets and payroll replied 'period closed, no adjustment due'. are they having a laugh"
          - "A closed period doesn't cancel pay you earned. Is there someone who can escalate it?"
          - "bernadette on ward 9 is our union rep, gonna hand her the lot when shes back monday"
  - resume: "where did i get to with renewing my pin"
    next: ["syringe driver"]
    dead_ends: ["fire safety", "old trust"]
    stale: []
    chats:
      - date: "2026-04-07T15:20:00"
        turns:
          - "revalidation due end of june and im one reflective account short. plan is to write up the syringe driver near miss from feb on my next day off"
          - "That sounds like a useful one to reflect on. Are the other four finished?"
          - "yep. i had a fifth on the fire safety elearning but my confirmer chucked it out, not about my actual practice"
          - "Fair, if annoying. Nothing usable from earlier on?"
          - "asked my old trust for the ones i saved there and theyve wiped my account lol"
          - "Then a fresh one it is. Leave out anything that could identify the patient."
          - "obvs. right, toast"
  - resume: "still knackered. what was i trying next for kipping in the daytime"
    next: ["box room"]
    dead_ends: ["earplugs", "eye mask"]
    stale: []
    chats:
      - date: "2026-04-09T13:05:00"
        turns:
          - "need to sort out sleeping between nights, im getting 3 hrs. bedroom faces the road and gets sun all morning"
          - "Is it the light or the noise that wakes you?"
          - "both!! earplugs make my ears ache so theyre out and the eye mask ends up round my neck"
          - "Is there anywhere quieter in the flat?"
          - "hm the box room is at the back, tiny window. ok im dragging the spare mattress in there before my next run, means shifting all dans fishing stuff"
          - "Darker and quieter in one go. Dan's rods will cope."
  - resume: "corsa. go"
    next: ["boot light", "bulb"]
    dead_ends: ["alternator", "new battery"]
    stale: ["dashcam"]
    chats:
      - date: "2026-04-10T18:45:00"
        turns:
          - "my corsa wont start if it sits more than 2 days, been late for handover twice now"
          - "Has the charging system been tested?"
          - "garage says alternator is fine. paid 95 for a new battery and its exactly the same"
          - "Then something may be drawing power while it's parked. Anything left plugged in?"
          - "ohh the dashcam. ill leave it unplugged over my days off n see"
          - "That's a clean test."
      - date: "2026-04-18T22:30:00"
        turns:
          - "car dead again with the dashcam out so not that. BUT walked past it in the dark and theres a glow behind the back seats?? taking the bulb out the boot light tomorrow"
          - "A lamp that stays on would explain it. Charge the car fully before judging the result."
  - resume: "what did we land on for my poor feet"
    next: ["gait analysis", "running shop"]
    dead_ends: ["clogs", "gel insoles"]
    stale: []
    chats:
      - date: "2026-04-12T11:15:00"
        turns:
          - "need to buy work shoes that last 13 hrs without killing my heels. black, wipeable, under 90"
          - "What have you worn so far?"
          - "clogs like everyone else, went over on my ankle, sent them back. gel insoles in my current pair did sod all"
          - "Before ordering more, I'd get a free gait analysis at a running shop so you know what support you need."
          - "go on then"
          - "Go late in the day and take the pair you wear now."
          - "they will need a hazmat bag but ok"
