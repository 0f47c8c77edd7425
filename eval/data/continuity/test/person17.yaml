# Model-written.
jobs:
  - resume: "Status on the oversized court PDF, please."
    next: ["greyscale", "rescan"]
    dead_ends: ["compress", "zip"]
    stale: ["splitting"]
    chats:
      - date: "2026-09-01T18:50:00"
        turns:
          - "Need to get the Varley hearing bundle uploaded. Portal says: \"Upload failed: file exceeds 50 MB limit.\" It is 212."
          - "Have you tried reducing it within your PDF editor?"
          - "Yes. The compress option renders the exhibits illegible. Portal won't accept a zip either."
          - "Does the court allow more than one volume?"
          - "Unclear. I'll ask the clerk about splitting it."
          - "Get the answer in writing if you can."
      - date: "2026-09-08T09:15:00"
        turns:
          - "Clerk says no splitting, judge wants Varley as one file. Turns out tab 14 alone is 170 MB, so I'm having Imogen rescan it in greyscale when the originals come back from storage."
          - "That should do it. Check the page numbers still match the index afterwards."
  - resume: "Where did I leave the contract whose paragraphs keep going haywire?"
    next: ["house template", "unformatted"]
    dead_ends: ["format painter", "restart"]
    stale: []
    chats:
      - date: "2026-09-02T22:30:00"
        turns:
          - "Clause numbering in the Denholm share purchase agreement is broken. Goes 7.1, 7.2, 1.1, then (q). Other side's doing, naturally."
          - "It probably contains several competing lists. What have you tried?"
          - "Format painter: holds until I save. Right-click and restart numbering: wrecks the schedules."
          - "I'd paste the text unformatted into a clean copy of your house template and reapply the heading levels. It takes about an hour but lasts."
          - "Fine. Agreed."
          - "Run a comparison against the original afterwards."
          - "Obviously. Not at half past ten, however."
  - resume: "I have an hour for the journal piece. What's next?"
    next: ["Singapore"]
    dead_ends: ["survey", "historical"]
    stale: []
    chats:
      - date: "2026-09-05T11:00:00"
        turns:
          - "Writing 3,000 words on non-compete clauses for a practitioners' quarterly, due end Oct. Next thing is to read the two Singapore decisions, since the argument needs a comparator."
          - "What shape is the draft in?"
          - "Half there. Had a long historical section, editor said nobody cares about 1711, so it's cut."
          - "Painful, but it frees up room. Any empirical material?"
          - "Sent a survey to forty firms and got three replies, one an out of office. Unusable."
          - "Then the comparison will need to carry the second half."
  - resume: "The stain above my bed - what am I supposed to be doing about it?"
    next: ["freeholder"]
    dead_ends: ["notes", "my insurer"]
    stale: []
    chats:
      - date: "2026-09-06T20:10:00"
        turns:
          - "Personal one. Water is coming through my bedroom ceiling from the flat above and I want it stopped. Brown patch now roughly the shape of Portugal."
          - "Have you reached whoever lives there?"
          - "It's empty, owner abroad. Three notes under the door, all presumably still on the mat. My insurer won't act until the source is fixed."
          - "Does anyone have a right of entry under the lease?"
          - "Embarrassingly I only just looked. Yes, cl. 5. Will write to the freeholder requiring them to use it."
          - "Attach dated pictures showing the spread."
          - "Cobbler's children, I know."
          - "It happens to every profession."
  - resume: "Pick up where we were on my being able to talk to the in-laws."
    next: ["ten questions"]
    dead_ends: ["app", "evening class"]
    stale: ["trial lesson"]
    chats:
      - date: "2026-09-03T07:45:00"
        turns:
          - "I want enough Greek by Christmas to get through dinner with Stavros's parents. Currently at hello and thank you."
          - "How have you been studying?"
          - "200 days on an app and I can say the avocado is pink. Deleted. An evening class is impossible, I'm never out by 7."
          - "One-to-one at a time you choose may suit you better."
          - "There's an online tutor who does 6.30am. I'll book a trial lesson."
          - "Tell them about the dinner so they can aim at it."
      - date: "2026-09-14T07:35:00"
        turns:
          - "Had the Greek trial lesson. She's terrifying, I like her."
          - "A good sign. Did she set anything?"
          - "I'm to list ten questions his mother is likely to ask and prepare answers. Cross-examination, essentially."
          - "You have an unfair advantage there."
  - resume: "Do I still have anything open on the office seating?"
    next: []
    dead_ends: ["kneeling stool"]
    stale: ["showroom"]
    chats:
      - date: "2026-09-04T13:20:00"
        turns:
          - "Need to buy a decent desk chair for work. Back is in open revolt."
          - "Have you tried any alternatives?"
          - "Borrowed a kneeling stool. Shins hurt and a client asked if I was praying."
          - "Fit matters more than brand, so sit in a few if you can."
          - "There's a showroom near the court. I'll go after Thursday's hearing."
      - date: "2026-09-11T17:40:00"
        turns:
          - "Forget the chair, and I never made it to the showroom. Firm is refitting the whole floor next month and we all get new ones. Not buying anything."
          - "Understood, that's off the list."
