# Model-written.
jobs:
  - resume: "Back to the novel and the grandmother's way of talking. What had I resolved to do?"
    next: ["word order"]
    dead_ends: ["Yorkshire", "apostrophes"]
    stale: []
    chats:
      - date: "2026-01-13T10:26:00"
        turns:
          - "I'm translating a Portuguese novel in which the grandmother speaks a thick mountain dialect, and I need an English voice for her. At present she sounds like a newsreader."
          - "What have you experimented with?"
          - "Yorkshire, which moved the whole village to Barnsley. Then dropped letters and apostrophes everywhere; she came out stupid, and she's the cleverest person in the book."
          - "Both make the reader hear a place or a class. What marks her speech in the original, apart from sound?"
          - "She saves the important thing for the end of the sentence, always. Hm! So: redo the funeral scene in standard spelling and let word order carry it. That's for a morning with a fresh head."
          - "That would keep her authority and belong to no English county."
          - "(The author, asked for guidance, replied with a photograph of a goat.)"
  - resume: "Where do things stand with the publisher's agreement?"
    next: ["reversion"]
    dead_ends: ["higher rate", "audiobook"]
    stale: ["vetting"]
    chats:
      - date: "2026-01-14T16:50:00"
        turns:
          - "Heron Gate have sent the contract for the novel, and I'd like to get it into a state I can sign. They want my translation for the full term of copyright."
          - "That's a common opening position. Have you negotiated anything yet?"
          - "Asked for a higher rate: no, the grant fixes it. Asked to keep audiobook rights: a flatter no."
          - "Does your professional association review contracts?"
          - "It does, and I always forget. I'll send it to their vetting service."
          - "Tell the editor, so the pause isn't misread."
      - date: "2026-01-22T11:15:00"
        turns:
          - "The vetting people have answered about Heron Gate. Mostly harmless, except that nothing returns to me if the book goes out of print. I'm to write to the editor asking for a reversion clause, and shall, once I can be charming."
          - "It costs them nothing today, so it has a good chance. Tie it to a sales threshold."
  - resume: "that wretched file that wouldn't come out of Trados, what's left to try?"
    next: ["tracked changes", "pre-translate"]
    dead_ends: ["tag verification", "shorter path"]
    stale: []
    chats:
      - date: "2026-01-15T22:12:00"
        turns:
          - "Trados won't export a 90-page pump manual to Word. \"Failed to save target content: Object reference not set to an instance of an object.\" Due at the end of the month, mercifully."
          - "Mismatched tags are the usual suspect. Have you checked those?"
          - "Ran tag verification, spotless. A forum said to move it to a shorter path; did; same gibberish."
          - "Does the client's original have revision marks in it?"
          - "Dozens, in three colours."
          - "Then accept all tracked changes in a copy of the source, add it afresh and pre-translate from your memory. You should lose very little."
          - "Very well, I'll do that. Not tonight."
  - resume: "Remind me how far I'd got with sorting out someone to look in on Mum."
    next: ["key safe"]
    dead_ends: ["pendant", "Fenella"]
    stale: ["assessment"]
    chats:
      - date: "2026-01-12T18:33:00"
        turns:
          - "My mother is 84, alone, two hours away, and has had a second fall. I want somebody calling in every morning."
          - "I'm sorry, that's a worry. Is there any support in place?"
          - "I bought her an alarm pendant, which lives in the fruit bowl. Her neighbour Fenella would have been ideal but is moving to Spain."
          - "Her council can review her needs free of charge, and may arrange visits."
          - "Then I'll ring them and request the assessment."
          - "Be sure to mention both falls."
      - date: "2026-01-27T19:02:00"
        turns:
          - "Mother had her assessment (wore pearls, denied everything) and they've approved morning visits regardless."
          - "That's good news. When do they begin?"
          - "As soon as the carers can let themselves in, meaning I have to get a key safe fitted by her door. Then they'll give a date."
          - "Choose a police-approved model and have it fixed into brick."
  - resume: "I'd like to carry on with rescuing my old writing table."
    next: ["oxalic"]
    dead_ends: ["mayonnaise", "hairdryer"]
    stale: []
    chats:
      - date: "2026-01-18T15:40:00"
        turns:
          - "A vase has left a black ring on my oak desk and I want it gone. The man at the hardware shop says oxalic acid, which he'll have in next week, so that is the plan; I only want to know whether he's mad."
          - "He's right. Black marks on oak are usually iron reacting with tannin, and that removes them."
          - "Good, because the internet had me rub mayonnaise into it, and then stand over it with a hairdryer. Nothing, apart from a smell of warm sandwich."
          - "Those are meant for white marks in the finish. Yours is in the wood."
          - "Is it dangerous to cats?"
          - "Yes, so shut the cat out, wear gloves and rinse the surface thoroughly."
  - resume: "Is there anything I still owe on the Lisbon conference idea?"
    next: []
    dead_ends: ["bursary"]
    stale: ["abstract"]
    chats:
      - date: "2026-01-16T09:05:00"
        turns:
          - "I'm thinking of giving a paper at a translators' conference in Lisbon in April, on swearing."
          - "A rich subject. What do they need from you?"
          - "300 words by the 30th. I enquired about the travel bursary, but it's for under-35s, alas."
          - "Would you go at your own expense?"
          - "Probably. I'll draft the abstract on Sunday and see if I still like it."
      - date: "2026-01-25T20:18:00"
        turns:
          - "Lisbon is off. With my mother as she is I shan't be going anywhere in April, so no abstract, and I've told the organiser. Rather relieved."
          - "That sounds like the right decision. The subject will keep."
