# Model-written.
jobs:
  - resume: "Free period, finally. Where had I got to with the silent videos in my classroom?"
    next: ["3.5mm", "audio lead"]
    dead_ends: ["HDMI", "driver"]
    stale: []
    chats:
      - date: "2026-03-02T16:05:00"
        turns:
          - "The whiteboard in my room shows the picture from my laptop but plays no sound. I've been narrating volcano clips to Year 8 myself, which they enjoy far too much."
          - "Does the board appear in the laptop's list of sound outputs?"
          - "It does, and it's selected. I swapped the HDMI for the one from next door at lunch and still not a peep"
          - "Then the cable is probably innocent. Has anything been updated lately?"
          - "IT reinstalled the driver on Friday, no difference, ticket closed of course. Mr Oyelaran has a 3.5mm audio lead in his cupboard so I'll run that straight into the side speakers once he's back from his course."
          - "That will show whether the speakers themselves work."
          - "Here's hoping. I can't do an eruption noise again, I've no voice left."
  - resume: "Remind me what's outstanding on getting Year 10 to the seaside"
    next: ["Pellow"]
    dead_ends: ["minibus", "train"]
    stale: ["Harbottle"]
    chats:
      - date: "2026-03-03T19:40:00"
        turns:
          - "I need transport for the Year 10 coastal fieldwork on 14 May. 52 kids, 5 staff, £600 and not a penny more."
          - "Does the school have any vehicles of its own?"
          - "One minibus, and PE have it that day, so forget that. Looked at the train too but the station is four miles from the beach"
          - "That leaves hiring a coach. Has the school used anyone before?"
          - "History went with Harbottle last year. I'll get a price off them tomorrow"
          - "Ask whether the price includes waiting time and parking."
      - date: "2026-03-10T17:15:00"
        turns:
          - "Harbottle came back with £940 for the fieldwork coach!! So no. The bursar says the primary up the road shares with a little firm called Pellow, I'm to ring them and mention her name."
          - "Have your departure and return times handy, since avoiding the school run can lower the price."
  - resume: "What was I going to do about the sixth formers' Snowdonia week? The money side."
    next: ["Rotary"]
    dead_ends: ["PTA", "pupil premium"]
    stale: []
    chats:
      - date: "2026-03-05T20:25:00"
        turns:
          - "Three of my Year 12s can't afford the Snowdonia residential and it's compulsory for the course. That's a £780 hole."
          - "Is there a hardship fund or parents' group you could ask?"
          - "PTA said no, everything's gone on the canopy. And pupil premium stops at Year 11, I checked"
          - "You could write to the local Rotary club, as they often make small education grants. Shall we make that the next move?"
          - "Oh that's good. Yes, let's."
          - "Keep the students anonymous and give the exact sum and deadline."
          - "Will do. Not tonight though, 31 books to mark"
  - resume: "The bike's still making that racket. What had I decided?"
    next: ["pedals", "grease"]
    dead_ends: ["chain", "saddle"]
    stale: []
    chats:
      - date: "2026-03-07T10:30:00"
        turns:
          - "My bike clicks once every turn of the cranks and I want it gone, the whole bus queue can hear me arrive"
          - "Does it still happen when you stand up to ride?"
          - "Yes, so it isn't the saddle. Next job is taking both pedals off and putting grease on the threads, just need my 15mm spanner back from my brother."
          - "Good candidate. Remember the left side has a reverse thread."
          - "Didn't know that, thanks. Should have said, I cleaned and oiled the chain last weekend and it did nothing"
          - "That fits, as a click once per revolution rarely comes from there."
  - resume: "Can we pick up my bid for the promotion?"
    next: ["results table", "exam figures"]
    dead_ends: ["anecdote"]
    stale: ["person specification"]
    chats:
      - date: "2026-03-08T15:00:00"
        turns:
          - "Applying for Head of Humanities at Ashcombe Vale. The letter is meant to be two sides and mine reads like a damp apology."
          - "How does it open at the moment?"
          - "With an anecdote about falling in a river. Showed my husband and he said absolutely not, so that's binned"
          - "A plainer opening about what you've led would be stronger. Do you have a structure in mind?"
          - "I'll reorder the whole thing under the headings of their person specification and see what's left"
          - "That makes it easy for the panel to score."
      - date: "2026-03-15T14:20:00"
        turns:
          - "Ashcombe letter now follows the person specification and it's much better. Bit thin on proof though"
          - "What evidence of impact could you add?"
          - "Our GCSE grades went up three years running. I'll dig out the exam figures and put in a small results table, then leave it alone"
          - "Include cohort sizes so the rise is convincing."
  - resume: "Is there anything left to do about my markbook?"
    next: []
    dead_ends: ["recycle bin"]
    stale: ["version history"]
    chats:
      - date: "2026-03-04T21:50:00"
        turns:
          - "I have somehow lost the Year 9 tab from my markbook spreadsheet. A whole term of marks. Need it back before reports."
          - "Is the file kept on the school's cloud storage?"
          - "Yes. Nothing in the recycle bin, I've looked twice"
          - "A deleted tab wouldn't land there. Can you open the file's earlier copies?"
          - "Not from home, it blocks me. I'll go through the version history on the staffroom PC"
          - "Save any good copy under a new name so recent marks survive."
      - date: "2026-03-06T08:10:00"
        turns:
          - "Year 9 marks were sitting in the version history from last Monday. Copied back, checked, all there. Panic over."
          - "What a relief, just in time for reports."
